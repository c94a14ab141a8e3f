"""What to simulate, from flags, TOML or Python, and how a study may grow."""
