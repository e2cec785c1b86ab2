"""Errors, the console, files and child processes. Nothing here knows of Sunway."""
