"""Start or join a Dask cluster: local processes, batch jobs, or the present SLURM allocation."""

from distml.runtime.clusters.opening import open_cluster

__all__ = ["open_cluster"]
