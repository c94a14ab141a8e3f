"""The random number generators, and the random objects that do not depend on the training time.

generator   NumPy's generator, and its normal and χ² variables
lanes       faster normals, for Langevin noise and for online SGD's samples
laws        the entries of label noise that is not Gaussian
frames      uniformly random orthonormal vectors, and coordinates along them
bidiagonal  the singular values of Gaussian inputs
"""
