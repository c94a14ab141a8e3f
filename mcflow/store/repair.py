"""Making a group agree with the description, whether it is new, has grown or is damaged."""

import numpy as np

from mcflow.store.files import delete_file, write_rows
from mcflow.store.metadata import write_metadata
from theory import StoreError
from theory.results.description import attributes_of, read_json
from theory.results.group import Flags, Group


def restore_layout(group: Group) -> bool:
    """Everything but the results. Returns whether any metadata was written."""
    small = list(group.small_arrays())
    if group.case.by_w:
        small.append((group.theta_at_w, group.case.theta))
    for array, values in small:
        if array.whole_or_none() is None:
            array.path.mkdir(parents=True, exist_ok=True)
            write_rows(array, array.form.everything[0], values)
    arrays = [*(array for array, _ in small), *group.variables.values(), group.flags]
    faulty = [array for array in arrays if not array.has_metadata()]
    for array in faulty:
        own = attributes_of(read_json(array.path / "zarr.json"))
        write_metadata(array.path, array.form.metadata | {"attributes": own})
    if not faulty and group.has_metadata():
        return False
    own = attributes_of(read_json(group.path / "zarr.json")) if group.has_metadata() else {}
    write_metadata(group.path, group.metadata | {"attributes": own | group.metadata["attributes"]})
    return True


def recover_done(group: Group) -> Flags:
    """The rows that are whole. Where flags are lost, the rows themselves tell."""
    flags, marked, lost = group.flags, np.ones(group.case.realizations, bool), []
    for file, region in flags.chunks():
        try:
            marked[region] = flags.read(file, region)
        except StoreError:
            marked[region] = bool(group.never_nan)
            lost.append(file)
    done, broken = marked.copy(), []
    for name, variable in group.variables.items():
        for file, region in variable.chunks():
            try:
                values = variable.read(file, region)
            except StoreError:
                done[region[0]] = False
                broken.append(file)
            else:
                if name in group.never_nan:
                    done[region[0]] &= ~np.isnan(values).reshape(len(values), -1).any(axis=1)
    for file, region in flags.chunks():
        if file in lost:
            delete_file(file)
        if file in lost or (done[region] != marked[region]).any():
            write_rows(flags, region[0], done[region])
    for file in broken:
        delete_file(file)
    return done
