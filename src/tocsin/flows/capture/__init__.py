"""The flow meter: pcap and pcapng bytes in, two-way flows out.

Packets pass through five compiled stages, with plain arrays between them:

    _container  file bytes -> frames
    _decode     frames -> packets, through link headers and tunnels
    _track      packets -> flows, kept in _table and updated by _connection
    _dissect    payloads -> events, by _reassembly and the protocols; _recorder makes records
    _columns    ended flows -> a DataFrame
"""

from tocsin.flows.capture._meter import STEPS_BACK, Meter, read_capture
from tocsin.flows.capture._statistics import STATISTICS_SCHEMA

__all__ = ["STATISTICS_SCHEMA", "STEPS_BACK", "Meter", "read_capture"]
