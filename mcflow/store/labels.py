"""Labels: the coordinate arrays that let the results for one N be read without mcflow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.results.cube import BLOCK_LABELS, Cube
from theory.results.study import KEYED
from theory.results.tiles import places


def attributes_of(cube: Cube) -> dict[str, Any]:
    """Returns the Zarr group's attributes: fixed parameters, and the labels' names for xarray."""
    parameters = cube.cases[0].parameters
    fixed = {k: v for k, v in parameters.items() if k in KEYED and k not in cube.labels}
    return fixed | {"coordinates": " ".join(k for k in cube.labels if k not in cube.axes)}


def labels_of(cube: Cube) -> dict[str, NDArray[Any]]:
    study, cases = cube.study, cube.cases
    labels: dict[str, Any] = {study.grid_name: study.stored_grid, "time": study.stored_times}
    for name in cube.labels.keys() & study.sweeps.keys():
        labels[name] = np.array([case.parameters[name] for case in cases], float)
    labels["samples"] = np.array([case.samples for case in cases], float)
    layouts = [case.setup.layout(case.n) for case in cases]
    blocks = np.full((3, len(cases), max(layout.sizes.size for layout in layouts)), np.nan)
    for slot, layout in enumerate(layouts):
        blocks[:, slot, : layout.sizes.size] = layout[:3]
    labels |= dict(zip(BLOCK_LABELS, blocks, strict=True))
    if study.w:
        order = np.ix_(
            places(study.stored_grid, study.grid), places(study.stored_times, study.times)
        )
        labels["theta"] = np.array([case.theta[order] for case in cases])
    return labels
