"""The noise matrix B = W diag(d) + Γ diag(c), computed straight from the standard normals drawn.

W is the start (the initial weights), with N columns, and Γ is the label noise from M samples. The
vectors d and c, called the filters, include the factors 1/√N and 1/√M, so no normal is rescaled.

For a GOE start, `entries` writes B out, and `product` multiplies by it. The normals for column j
are three consecutive runs of N − j numbers: W[j:, j], Γ[j:, j] and Γ[j, j:]. The third run's first
number is unused, so the three normals of an entry of B + Bᵀ have the same offset in their runs.
For an iid start, `columns` writes B out and multiplies by it.
"""
