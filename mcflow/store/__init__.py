"""The only writer of Zarr, with provenance and merging. docs/store.md describes the format."""
