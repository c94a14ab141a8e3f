"""Numba kernels: arrays in, arrays out. Each file is one stage, with its invariant at the top.

The dense method, for the noise S bordered by the two vectors that span the spike:

    reduce        for many matrices: assemble (or gram, for singular values), and then
    band          to half-bandwidth 16, by products of tiles (with panel)
    chase         to half-bandwidth 2, with a matrix in each lane
    -- from here on each θ is a matrix of its own, sixteen at a time --
    spectrum      all eigenvalues and overlaps (tridiagonal, then qr), or
    few, top      the largest few, or the first alone

The methods that search a Krylov space:

    ritz          when a run has converged (with leading)
    krylov        a step on vectors of length N, whose images come from
    packed        a formed matrix, or product (with lanes): the draws for many times, or
    passes        matrices that are drawn on demand
    implicit      the whole sampler for few blocks

`generator` is the random stream, and `bidiagonal` gives Gaussian inputs their spectrum. `packs`,
`tiles` and `unrolled` give vector arithmetic, `jit` compiles, and `cache` keeps what it compiled.
"""
