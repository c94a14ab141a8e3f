"""The only writer of Zarr, with provenance and merging. docs/reference/store.md describes the format."""
