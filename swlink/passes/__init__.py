"""One file for each rewrite. A pass proposes edits; it sees no options, budget or file offsets."""
