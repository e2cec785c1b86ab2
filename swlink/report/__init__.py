"""What `swlink report` finds in a file, and its two ways of showing it."""
