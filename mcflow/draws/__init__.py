"""The random stream, and what each realization draws from it. No draw depends on time."""
