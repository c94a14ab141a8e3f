"""The noise B = W diag(d) + Γ diag(c), straight from a realization's normals.

The filters d and c carry the factors 1/√N and 1/√M. The normals stay as the stream gives them.

For a GOE start, `entries` writes B out, and `product` multiplies by it. Each j has three runs of
N − j normals, which are W[j:, j], Γ[j:, j] and Γ[j, j:]. The first of the third run is unused. So
the three numbers behind an entry of B + Bᵀ are read in step. `columns` serves an iid start.
"""
