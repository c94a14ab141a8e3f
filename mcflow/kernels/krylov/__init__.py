"""Band Lanczos, started from two vectors.

steps       takes a step on vectors of length N
few_blocks  takes steps on a block-Gaussian matrix, whose entries are drawn only when needed
ritz        decides when a run of either kind has converged
projection  finds the eigenpairs of the small matrix that a run builds
"""
