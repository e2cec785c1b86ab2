"""The opened file: its slave code, labels, LDM and source lines."""
