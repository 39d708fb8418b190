"""What a flow means beside the flows before it."""

import numpy as np

from tocsin.features.timeline import HOUR, MINUTE, Timeline
from tocsin.kernels.arrays import Mask

CONTEXT_WINDOW = MINUTE

# The KDD Cup's traffic features, over a minute in place of two seconds, and for both ends.
CONTEXT_COLUMNS = (
    "src_flows",  # opened by the source
    "src_failed_share",
    "src_destinations",
    "dst_flows",  # received by the destination
    "dst_failed_share",
    "dst_sources",
    "pair_services",  # distinct services that the source tried on the destination
    "channel_flows",  # from the source to this service on the destination
)

# Two sensors' clocks, and their ideas of a connection's first packet, differ by less than this.
SENSOR_SKEW = 2.0


def host_context(flows: Timeline) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for side, other, peers in (("src", "dst", "destinations"), ("dst", "src", "sources")):
        host = (f"{side}_key",)
        count = flows.total(host, CONTEXT_WINDOW)
        columns[f"{side}_flows"] = count
        columns[f"{side}_failed_share"] = flows.total(host, CONTEXT_WINDOW, flows["failed"]) / count
        columns[f"{side}_{peers}"] = flows.distinct(f"{other}_key", host, CONTEXT_WINDOW)
    columns["pair_services"] = flows.distinct("service_key", ("dst_key", "src_key"), CONTEXT_WINDOW)
    columns["channel_flows"] = flows.total(("channel",), CONTEXT_WINDOW)
    return columns


def find_originals(flows: Timeline) -> np.ndarray:
    """For each record, the first record of the same flow: itself, unless it is a repeat.

    Overlapping inputs repeat a record exactly. A second sensor reports the same connection at
    nearly the same time.
    """
    same = flows.groups(("fingerprint",))
    original = same.first.take(same.of) if len(same.first) < len(flows) else same.first.copy()
    sensors = flows["sensor_key"]
    if len(flows) and (sensors != sensors[0]).any():
        _match_sensors(flows, original)
    return original


def _match_sensors(flows: Timeline, original: np.ndarray) -> None:
    # Sensors slice a connection differently, so one of them speaks for each stretch of it.
    order = np.lexsort((flows["start"], flows["connection"]))
    connection, start, end = (flows[name][order] for name in ("connection", "start", "end"))
    begins = np.r_[True, (connection[1:] != connection[:-1]) | (start[1:] > end[:-1] + SENSOR_SKEW)]
    first = np.minimum.reduceat(order, np.flatnonzero(begins))[np.cumsum(begins) - 1]
    other_sensor = flows["sensor_key"][order] != flows["sensor_key"][first]
    original[order[other_sensor]] = original[first[other_sensor]]


def find_continued(flows: Timeline) -> Mask:
    """Which records only carry on a connection that an active time-out cut into slices."""
    previous = flows.previous(("connection",))
    pause = flows["start"] - flows["end"].take(previous)
    still_open = (previous >= 0) & flows["unfinished"].take(previous)
    return still_open & (pause < np.where(flows["tcp"], HOUR, MINUTE))
