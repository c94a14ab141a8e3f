"""The random stream, and what each realization draws from it. Nothing here knows of time."""
