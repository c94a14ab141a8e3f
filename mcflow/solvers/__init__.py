"""From batches of weights to eigenvalues, overlaps and eigenvectors. No solver knows a study.

`base` has what they share, and `observables` what is solved for. `dense` finds any number of
eigenpairs by reducing each matrix, and `krylov` the leading ones from products alone.
`small_values` finds again the singular values that `dense` leaves in doubt.
"""
