"""`mcflow.spectra`, for a user's own weights: `reading` parses them, and `api` solves them."""
