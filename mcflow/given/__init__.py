"""`spectra`, for weights that users bring: `reading` takes them in, and `api` solves them."""
