"""Making a group agree with the description, whether it has grown or is damaged."""

import numpy as np

from mcflow.store.files import delete_file, write_rows
from mcflow.store.metadata import write_array_metadata, write_metadata
from theory import StoreError
from theory.results.description import attributes_of, read_json
from theory.results.group import Flags, Group


def restore_layout(group: Group) -> bool:
    """Writes whatever is amiss but the results. Returns whether any metadata was written."""
    small = list(group.small_arrays())
    for array, values in small:
        if array.whole_or_none() is None:
            array.path.mkdir(parents=True, exist_ok=True)
            write_rows(array, np.arange(len(values)), values)
    arrays = [*(array for array, _ in small), *group.variables.values(), group.flags]
    faulty = [array for array in arrays if not array.has_metadata()]
    for array in faulty:
        write_array_metadata(array)
    is_intact = group.has_metadata()
    if faulty or not is_intact:
        found = read_json(group.path / "zarr.json") if is_intact else {}
        wanted = group.metadata
        wanted["attributes"] = attributes_of(found) | wanted["attributes"]
        if found != wanted:  # as it is with consolidated metadata, which is stale now
            write_metadata(group.path, wanted)
    return bool(faulty) or not is_intact


def recover_done(group: Group) -> Flags:
    """Returns the rows that are whole, and stores that. Where flags are lost, the rows tell."""
    flags, marked, lost = group.flags, np.ones(group.case.realizations, bool), set()
    for chunk, region in flags.form.chunks():
        try:
            marked[region] = flags.read(chunk, region)
        except StoreError:
            marked[region] = bool(group.never_nan)
            lost.add(chunk)
    done, broken = marked.copy(), []
    for name, variable in group.variables.items():
        for chunk, region in variable.form.chunks():
            try:
                values = variable.read(chunk, region)
            except StoreError:
                done[region[0]] = False
                broken.append(variable.file(chunk))
            else:
                if name in group.never_nan:
                    done[region[0]] &= ~np.isnan(values).reshape(len(values), -1).any(axis=1)
    for chunk, region in flags.form.chunks():
        if chunk in lost:
            delete_file(flags.file(chunk))
        if chunk in lost or (done[region] != marked[region]).any():
            write_rows(flags, np.r_[region], done[region])
    for file in broken:
        delete_file(file)
    return done
