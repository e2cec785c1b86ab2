"""Reading ELF files and archives. Every offset and index is checked before it is used."""
