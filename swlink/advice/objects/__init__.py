"""Objects, linked in memory, so that the analyses see one kind of file."""
