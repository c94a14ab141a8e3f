"""Kernels for Langevin dynamics and SGD, which compute the weights from their earlier values.

The heat is the part of the weights that comes from Langevin noise. A span is the interval between
two consecutive times. With momentum, the heat is kept for both the current and the previous step.
"""

import numpy as np
from numba.np.random import generator_core

from mcflow.kernels.jit import (
    Cube,
    Indices,
    Matrix,
    RealMatrix,
    Stacks,
    Vector,
    WordMatrix,
    Words,
    inner,
    kernel,
)
from mcflow.kernels.random.lanes import fill_blocks
from mcflow.kernels.vectors.passes import dot

# How many normals are drawn at once. A draw always covers at least one column of the heat. Changing
# this number changes the heat that a given seed produces.
NORMALS_AT_ONCE = 1024


@inner
def _one_span(
    out: Cube, heat: Cube, lanes: Words, carried: Matrix, fresh: Matrix, normals: Vector
) -> None:
    """Advances the heat over one span, and writes the result to `out`, which may be `heat`.

    Column j becomes carried[j] · heat + fresh[j] · z, where z holds new standard normals.
    """
    states, columns, rows = heat.shape
    together = max(NORMALS_AT_ONCE // (states * rows), 1)
    for j in range(columns):
        if j % together == 0:
            fill_blocks(lanes, normals, min(together, columns - j) * states * rows)
        a, b, z = carried[j], fresh[j], normals[j % together * states * rows :]
        now, new_now, a00, b00 = heat[0, j], out[0, j], a[0], b[0]
        if states == 1:
            for i in range(rows):
                new_now[i] = a00 * now[i] + b00 * z[i]
            continue
        before, new_before, y = heat[1, j], out[1, j], z[rows:]
        a01, a10, a11, b10, b11 = a[1], a[2], a[3], b[2], b[3]
        for i in range(rows):
            first, second = now[i], before[i]
            new_now[i] = a00 * first + a01 * second + b00 * z[i]
            new_before[i] = a10 * first + a11 * second + b10 * z[i] + b11 * y[i]


@kernel
def draw_heat(
    out: Stacks,
    latest: Stacks,
    lanes: WordMatrix,
    carried: Stacks,
    fresh: Stacks,
    reached: int,
    ends: Indices,
    normals: Vector,
) -> None:
    """Fills `out` with each realization's heat after ends[t] spans, for every t.

    It starts from `latest`, the heat after `reached` spans. Each span multiplies the heat by
    `carried` and adds `fresh` times new normals. Both factors are indexed by (realization, span,
    column, entry). The first axis of `latest`, or of both factors, may have length 1, and is then
    broadcast over the realizations. `normals` is scratch.
    """
    for r in range(len(lanes)):
        heat, span, own = latest[r % len(latest)], reached, r % len(fresh)
        for t in range(len(ends)):
            new = out[r * len(ends) + t]
            if span == ends[t]:  # there is no span to advance over, as at time 0
                for place in np.ndindex(heat.shape):
                    new[place] = heat[place]
            while span < ends[t]:
                _one_span(new, heat, lanes[r], carried[own, span], fresh[own, span], normals)
                heat, span = new, span + 1


@kernel
def add_heat(out: Cube, heat: Stacks, which: Indices, factors: Vector) -> None:
    """Adds factors[m] times the matrix heat[which[m], 0] to the top left corner of out[m]."""
    for m in range(len(which)):
        for j in range(heat.shape[2]):
            column, now, factor = out[m, j], heat[which[m], 0, j], factors[m]
            for i in range(now.size):
                column[i] += factor * now[i]


@kernel
def take_batches(
    rng: Words,
    order: Indices,
    size: int,
    inputs: RealMatrix,
    targets: RealMatrix,
    x: RealMatrix,
    y: RealMatrix,
) -> None:
    """Fills x and y with random minibatches from the rows of `inputs` and `targets`.

    Each minibatch is `size` distinct rows, chosen by a partial Fisher–Yates shuffle of `order`.
    """
    for row in range(len(x)):
        place = row % size
        other = place + int(generator_core.next_double(rng) * (order.size - place))
        order[place], order[other] = order[other], order[place]
        for out, sample in (x[row], inputs[order[place]]), (y[row], targets[order[place]]):
            for i in range(out.size):
                out[i] = sample[i]


@kernel
def add_step(
    rounded: RealMatrix,
    step: RealMatrix,
    entries: Matrix,
    before: Matrix,
    kept: float,
    recalled: float,
    h: float,
) -> None:
    """Sets `entries` to kept · entries + recalled · before + h · step, and zeroes `step`.

    `rounded` gets a single-precision copy, in which tiny values become 0 since subnormals are slow.
    """
    for j in range(len(entries)):
        row, short, added, earlier = entries[j], rounded[j], step[j], before[j]
        if recalled:
            for i in range(row.size):
                row[i] = kept * row[i] + recalled * earlier[i]
        factor = 1.0 if recalled else kept
        for i in range(row.size):
            row[i] = entry = factor * row[i] + h * added[i]
            short[i], added[i] = entry if abs(entry) > 1e-25 else 0.0, 0.0


@kernel
def draw_samples(
    x: RealMatrix, y: RealMatrix, lanes: Words, deviations: Vector, taught: Matrix, normals: Vector
) -> None:
    """Fills each row of x with a new Gaussian input, and the same row of y with its targets.

    A row of y has the label noise, then the input's dot products with the teacher's vectors, which
    are the rows of `taught`. `deviations` has the standard deviations of the input's entries, then
    those of the noise. `normals` is scratch.
    """
    n, outputs = x.shape[1], y.shape[1] - len(taught)
    for row in range(len(x)):
        fill_blocks(lanes, normals, n + outputs)
        for i in range(n + outputs):
            normals[i] *= deviations[i]
        sample, targets, noise = x[row], y[row], normals[n:]
        for i in range(n):
            sample[i] = normals[i]
        for i in range(outputs):
            targets[i] = noise[i]
        for a in range(len(taught)):
            targets[outputs + a] = dot(taught[a], normals, n)
