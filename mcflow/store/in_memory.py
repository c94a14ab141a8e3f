"""Holds the results in a Zarr `MemoryStore`, for a run that does not save them."""

import math
from typing import TYPE_CHECKING

from mcflow.store.media import Memory
from mcflow.store.provenance import new_description
from mcflow.store.writer import Writer, with_chunks
from theory.results.description import report_notes
from theory.results.reader import Reader
from theory.results.study import Study

if TYPE_CHECKING:  # xarray is imported lazily, since a run that writes to disk does not need it
    import xarray as xr


def bytes_in_memory(study: Study) -> tuple[int, int]:
    """Returns the results' size in bytes, and the peak memory while they are copied to NumPy."""
    from theory.results.dataset import padded_shapes

    sizes = [8 * len(study.cases) * math.prod(shape) for shape in padded_shapes(study).values()]
    return sum(sizes), sum(sizes) + max(sizes)


class MemoryWriter(Writer):
    def __init__(self, study: Study) -> None:
        super().__init__(Memory(), study, with_chunks(new_description(study), study))

    def dataset(self) -> "xr.Dataset":
        """Returns a dataset of NumPy arrays, and empties the store."""
        from theory.results.dataset import dataset_of, swept_arrays

        self.flush()
        report_notes(self._medium.location, self.description)
        reader, arrays = Reader(self._medium.location, self.description), {}
        for array in swept_arrays(reader):
            arrays[array.variable] = array.computed()
            for cube in reader.cubes.values():
                self._medium.delete(f"{cube.name}/{array.variable.name}")
        return dataset_of(reader, arrays)
