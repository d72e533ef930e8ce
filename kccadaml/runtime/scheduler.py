"""Choose where tasks run: on the cluster that the environment names, or else on this machine."""

import os
from contextlib import AbstractContextManager

from kccadaml.runtime.runner import ADDRESS, Runner, local_runner


def dask_runner(local_jobs: int | None = None) -> AbstractContextManager[Runner]:
    if address := os.environ.get(ADDRESS):
        from kccadaml.runtime.cluster import cluster_runner  # slow to import

        return cluster_runner(address)
    return local_runner(local_jobs, progress=True)
