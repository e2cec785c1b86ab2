"""The wrapper: reading the link line, and linking in rounds."""
