"""A study and its cases, and reading their results from a store or a dataset."""
