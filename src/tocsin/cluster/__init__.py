"""The engine's stages on Dask.

Dask carries only small descriptions of work. Flows pass from stage to stage through a scratch
folder on shared storage, so a worker that dies loses nothing but the task that it was running.

    _reading    inputs -> runs sorted by end; one task for each part of an input
    _stages     runs -> slices of time -> settled flows -> ledgers and scores
    detection   says which of those tasks can start
"""

from tocsin.cluster._connection import Cluster, ClusterOptions, connect
from tocsin.cluster._export import read_on

__all__ = ["Cluster", "ClusterOptions", "connect", "read_on"]
