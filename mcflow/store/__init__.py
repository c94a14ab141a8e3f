"""The only writer of stores, and their rules. docs/reference/store.md has the format."""
