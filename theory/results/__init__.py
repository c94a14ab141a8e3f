"""A study, the store's schema with its older formats, and reading."""
