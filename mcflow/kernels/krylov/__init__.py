"""Band Lanczos, started from two vectors.

steps       takes Lanczos steps on explicit vectors of length N
few_blocks  runs Lanczos on a matrix of Gaussian blocks, whose entries are drawn only when needed
ritz        decides when a run of either kind has converged
projection  finds the eigenpairs of the small banded matrix that a run builds
"""
