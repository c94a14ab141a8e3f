"""Batches of matrices as the solvers see them, whichever learner or user they came from."""
