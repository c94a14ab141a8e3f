"""The stages of the dense solver, for a symmetric matrix that is bordered by a few vectors.

band            reduces it to half-bandwidth 16, by products of tiles
spikes          adds a spike of any rank to that band
chase           goes on to half-bandwidth 2, with a matrix in each lane
all_values      finds all its eigenvalues and overlaps, sixteen matrices at a time, or
leading_values  finds only the largest few
eigenvectors    finds vectors of the first stage's band, and turns them back
"""
