"""Reading on Dask.

Dask carries only small descriptions of work. Flows come back through a scratch folder on shared
storage, so a worker that dies loses nothing but the task that it was running.
"""

from tocsin.cluster._connection import Cluster, ClusterOptions, connect
from tocsin.cluster._export import read_on

__all__ = ["Cluster", "ClusterOptions", "connect", "read_on"]
