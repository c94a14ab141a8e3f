"""The noise matrix B = W diag(d) + Γ diag(c), computed straight from a realization's normals.

W is the start (the initial weights), and Γ is the label noise. The vectors d and c are called the
filters. They include the factors 1/√N and 1/√M, so the normals are used just as they were drawn.

For a GOE start, `entries` writes B out, and `product` multiplies by it. Each column j has three
consecutive runs of N − j normals: W[j:, j], Γ[j:, j] and Γ[j, j:]. The first number of the third
run is unused. So the three normals of an entry of B + Bᵀ are at the same offset in their runs.
`columns` does both jobs for an iid start.
"""
