"""The solvers, which find eigenvalues, overlaps and eigenvectors for batches of weights A.

queue          takes batches, and returns their results. Callers start here
choice         picks a solver from the matrices' shape alone, for callers that cannot estimate costs
eigenproblems  which symmetric matrix is solved: A + Aᵀ, A Aᵀ or Aᵀ A
dense          finds any number of eigenpairs, by reducing each matrix to a band matrix
lanczos        finds the leading eigenpairs, using only matrix-vector products
operators      the forms in which Lanczos holds a matrix and multiplies by it
runs           the state of Lanczos runs, and the calls that advance them
second_solve   recomputes the values that may be inaccurate after the first solve
base           the interface that all solvers share, and the results that they return
"""
