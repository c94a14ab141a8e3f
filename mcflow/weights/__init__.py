"""Batches of matrices as the solvers see them, whether a learner or a user made them."""
