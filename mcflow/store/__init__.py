"""The only writer of Zarr, with provenance and merging. docs/reference/store.md has the format."""
