"""Every eigenvalue and overlap, with no eigenvector matrix and one reduction for all θ."""
