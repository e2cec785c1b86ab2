"""The command line: typer defines it in `app`, and each command has a file for its work."""
