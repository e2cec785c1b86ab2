"""From a linked image to a patched one: find, plan, apply, verify."""
