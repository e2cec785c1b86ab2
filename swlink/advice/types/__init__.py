"""Types from the debug information, and how those of the two sides differ."""
