"""The singular values of X: blocks, a power law, Gaussian inputs, or a user's data."""
