"""The flow from explicit X, Y and A₀. It shares no code with mcflow or theory."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm


def orthonormal(rng, rows, columns):
    q, r = np.linalg.qr(rng.standard_normal((rows, columns)))
    return q * np.sign(np.diag(r))


def draw_problem(rng, singular_values, samples, theta, teacher=None, init_scale=1, noise=1):
    """`teacher` is in the basis U of X's left singular vectors, and is random if None."""
    n = len(singular_values)
    rank = np.count_nonzero(singular_values)
    u = orthonormal(rng, n, n)
    x = u[:, :rank] * singular_values[:rank] @ orthonormal(rng, samples, rank).T
    v = orthonormal(rng, n, 1)[:, 0] if teacher is None else u @ teacher
    z = noise * rng.standard_normal((n, samples)) / np.sqrt(samples)
    g = rng.standard_normal((n, n))
    a0 = init_scale * (g + g.T) / np.sqrt(2 * n)
    return {"x": x, "y": theta * np.outer(v, v) @ x + z, "a0": a0, "v": v, "u": u, "z": z}


def iterate(problem, steps, step_size, momentum=0, weight_decay=0):
    x, y, a = problem["x"], problem["y"], problem["a0"]
    before = a
    for _ in range(steps):
        gradient = (a @ x - y) @ x.T + weight_decay * a
        a, before = a - step_size * gradient + momentum * (a - before), a
    return a


def integrate(problem, t, weight_decay=0):
    x, y, a0 = problem["x"], problem["y"], problem["a0"]

    def slope(_, a):
        return ((y - a.reshape(a0.shape) @ x) @ x.T).ravel() - weight_decay * a

    solution = solve_ivp(slope, (0, t), a0.ravel(), method="DOP853", rtol=1e-12, atol=1e-13)
    return solution.y[:, -1].reshape(a0.shape)


def exponentiate(problem, t):
    """The same ODE, made homogeneous and solved by a matrix exponential."""
    x, y, a0 = problem["x"], problem["y"], problem["a0"]
    n = len(x)
    generator = np.block([[-x @ x.T, np.zeros((n, len(y)))], [y @ x.T, np.zeros((len(y), len(y)))]])
    return (np.hstack([a0, np.eye(len(y))]) @ expm(t * generator))[:, :n]


def eigenpairs(a, v):
    values, vectors = np.linalg.eigh(a + a.T)
    return values[::-1], (v @ vectors)[::-1] ** 2
