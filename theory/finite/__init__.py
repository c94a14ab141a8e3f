"""Predictions at size N, and the law of the top eigenvalue near the bulk's edge."""
