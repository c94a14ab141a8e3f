"""Moving a long local run from threads to processes, which do not share Python's lock.

`scheduler` hands the tasks over, once `forecast` says that it pays. `pool` starts and ends the
processes, and `worker` is what runs in them.
"""
