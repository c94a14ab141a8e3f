"""The stages of the dense solver, for a symmetric matrix with a few extra rows and columns.

band            reduces the matrix to half-bandwidth 16, by products of 16 × 16 blocks
spikes          adds the spike (the teacher's low-rank term) to that band
chase           reduces the band to half-bandwidth 2, with a matrix in each SIMD lane
all_values      finds all eigenvalues and overlaps, sixteen matrices at a time
leading_values  finds only the largest few, in place of `all_values`
eigenvectors    finds eigenvectors of the output of `band`, and maps them to the original basis
"""
