"""What the learners that follow a path draw along it: heat, and batches of samples."""

from numba.np.random import generator_core

from mcflow.kernels.jit import Cube, Indices, Matrix, Stacks, Words, kernel
from mcflow.kernels.random.generator import fill_normals


@kernel
def add_heat(
    out: Cube,
    factors: Matrix,
    heat: Cube,
    rng: Words,
    carried: Stacks,
    fresh: Stacks,
    span: int,
    ends: Indices,
    normals: Matrix,
) -> None:
    """Takes the heat on from `span`, and after `ends[m]` spans adds it to the columns in out[m].

    Those and the heat are first scaled by the two `factors[m]`. The heat is over (column, state,
    row), and `carried` and `fresh` are those of `HeatStep`.
    """
    columns, states, rows = heat.shape
    for m in range(len(out)):
        while span < ends[m]:
            for j in range(columns):
                a, b, now, z = carried[span, j], fresh[span, j], heat[j, 0], normals[0]
                fill_normals(rng, z)
                a00, b00 = a[0, 0], b[0, 0]
                if states == 1:
                    for i in range(rows):
                        now[i] = a00 * now[i] + b00 * z[i]
                    continue
                before, y = heat[j, 1], normals[1]
                fill_normals(rng, y)
                a01, a10, a11, b10, b11 = a[0, 1], a[1, 0], a[1, 1], b[1, 0], b[1, 1]
                for i in range(rows):
                    first, second = now[i], before[i]
                    now[i] = a00 * first + a01 * second + b00 * z[i]
                    before[i] = a10 * first + a11 * second + b10 * z[i] + b11 * y[i]
            span += 1
        cold, hot = factors[m, 0], factors[m, 1]
        for j in range(columns):
            column, now = out[m, j], heat[j, 0]
            for i in range(rows):
                column[i] = cold * column[i] + hot * now[i]


@kernel
def take_batches(
    rng: Words, order: Indices, size: int, inputs: Matrix, targets: Matrix, x: Matrix, y: Matrix
) -> None:
    """Fills x and y with batches of `size` distinct samples, by the Fisher–Yates shuffle."""
    for row in range(len(x)):
        place = row % size
        other = place + int(generator_core.next_double(rng) * (order.size - place))
        order[place], order[other] = order[other], order[place]
        for out, sample in (x[row], inputs[order[place]]), (y[row], targets[order[place]]):
            for i in range(out.size):
                out[i] = sample[i]
