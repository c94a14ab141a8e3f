"""The orthonormal directions of a teacher of higher rank, each drawn within its block masses."""

import numpy as np

from mcflow.sources.noise_law import random_frame
from mcflow.sources.stream import DIRECTIONS, Streams
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.teacher import TeacherCoordinates


def draw_directions(case: Case, realization: int) -> Floats:
    """Over (direction, mode). They are orthogonal within every block, as the theory takes them."""
    if isinstance(case.model.teacher, TeacherCoordinates):
        return np.array(case.model.teacher)
    stream = Streams(case, range(realization, realization + 1), [DIRECTIONS])
    sizes, masses = case.model.direction_blocks(case.n)
    parts = [np.zeros((len(masses), size)) for size in sizes]
    for part, own in zip(parts, masses.T, strict=True):
        if (present := np.flatnonzero(own)).size:
            part[present] = (
                random_frame(stream, part.shape[1], present.size) * own[present] ** 0.5
            ).T
    return np.hstack(parts)
