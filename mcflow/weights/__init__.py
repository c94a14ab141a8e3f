"""Batches of matrices in the form that the solvers take, whether from a learner or a user."""
