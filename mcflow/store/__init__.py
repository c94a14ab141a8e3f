"""All the code that writes to stores of results. docs/reference/store.md describes their format."""
