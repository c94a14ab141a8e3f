"""The random stream, and what is made from its numbers before any time is known.

generator   NumPy's generator, and its normal and χ² variables
lanes       faster normals, for the heat
laws        the entries of label noise that is not Gaussian
frames      uniformly random orthonormal vectors, and coordinates along them
bidiagonal  the singular values of Gaussian inputs
"""
