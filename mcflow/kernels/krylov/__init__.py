"""Band Lanczos, started from two vectors.

steps       takes a step on vectors of length N
few_blocks  takes steps on a block-Gaussian matrix that it draws as it goes
ritz        decides for both when a run has converged
projection  finds the eigenpairs of the small matrix that a run builds
"""
