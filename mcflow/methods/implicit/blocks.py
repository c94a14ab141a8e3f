"""The few blocks that the sampler needs."""

import numpy as np

from theory import InputError
from theory.results.case import Case
from theory.setup.definition import Layout

MAX_BLOCKS = 8


def distinct_blocks(case: Case) -> Layout:
    """With equal singular values joined."""
    too_many = InputError(
        f"the implicit method takes up to {MAX_BLOCKS} distinct singular values, the null block "
        "included; for this spectrum use the lanczos method"
    )
    if case.model.spectrum.drawn or (case.n > MAX_BLOCKS and case.model.spectrum.cells()):
        raise too_many  # before the layout, which would be of length N
    layout = case.model.layout(case.n)
    values, block = np.unique(layout.singular_values, return_inverse=True)
    if values.size > MAX_BLOCKS:
        raise too_many
    sizes = np.bincount(block, layout.sizes).astype(np.int64)
    return Layout(values, sizes, np.bincount(block, layout.masses).astype(float), layout.samples)
