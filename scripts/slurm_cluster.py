"""A study on SLURM jobs that dask-jobqueue starts: python scripts/slurm_cluster.py STORE [options]

It needs the slurm extra: pip install '.[slurm]'. Copy it, and change the study to yours.
"""

import argparse

from dask_jobqueue import SLURMCluster
from distributed import Client

import mcflow

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store")
parser.add_argument(
    "--host", required=True, help="this node's address on the cluster's own network"
)
parser.add_argument("--queue")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=8, help="of a job")
parser.add_argument("--memory", default="16GB", help="of a job")
options = parser.parse_args()

cluster = SLURMCluster(
    queue=options.queue,
    cores=options.cores,
    processes=1,  # the kernels release Python's lock, so threads are enough
    memory=options.memory,
    walltime="01:00:00",
    # Whoever can reach a Dask port can run code as you, so the dashboards stay on loopback.
    scheduler_options={"host": options.host, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
)
with cluster, Client(cluster) as client:
    # Unlike `scale`, this replaces jobs that reach their wall time.
    cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)
    mcflow.simulate(n=500, realizations=40, seed=1, scheduler=client, store=options.store)
print(f"Next: mcflow compare {options.store}")
