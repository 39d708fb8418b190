"""Zeek's view of a TCP connection, as rules that are tabulated for the kernels."""

from functools import cache
from itertools import product

import numpy as np

from tocsin.flows._states import ACK, FIN, RST, SYN
from tocsin.flows.schema import STATES

# The states of an endpoint. Zeek's "reset" is split by what came before it.
(
    INACTIVE,
    SYN_SENT,
    SYN_ACK_SENT,
    PARTIAL,
    ESTABLISHED,
    CLOSED,
    RESET,
    RESET_AFTER_SYN,
    RESET_AFTER_FIN,
) = _STATES = range(9)
_OPENING = (SYN_SENT, SYN_ACK_SENT)

# What a packet does to its connection's deadline.
EXTEND, HOLD, ATTEMPT, RETRY, CLOSE = range(5)

DATA = 8  # in the table's index this bit stands for "has a payload", not for PSH
TRANSITION = np.dtype([("sender", "u1"), ("peer", "u1"), ("timer", "u2")])


def _next_states(own: int, peer: int, opener: bool, flags: int) -> tuple[int, int]:
    """The states of a packet's sender and of its peer afterwards."""
    if own >= RESET:
        return own, peer
    if own == CLOSED:
        return (RESET_AFTER_FIN if flags & RST and peer != CLOSED else own), peer
    if own == INACTIVE and flags & SYN and not opener and peer == SYN_SENT:
        peer = ESTABLISHED
    if flags & RST:
        return (RESET_AFTER_SYN if own == SYN_SENT else RESET), peer
    if flags & FIN:
        # A reset between the two FINs does not spoil a normal close.
        return CLOSED, (CLOSED if peer == RESET_AFTER_FIN and own >= PARTIAL else peer)
    if own == PARTIAL and peer == INACTIVE and flags & (SYN | ACK) == SYN:
        return SYN_SENT, peer
    if own != INACTIVE:
        return own, peer
    if flags & SYN:
        return ((SYN_ACK_SENT if flags & ACK else SYN_SENT) if opener else ESTABLISHED), peer
    if not opener and peer == SYN_SENT and not flags & DATA:
        return INACTIVE, peer  # some stacks acknowledge a SYN before they answer it
    return (ESTABLISHED if flags & ACK and peer == ESTABLISHED else PARTIAL), peer


def _transition(before: int, peer: int, opener: int, flags: int) -> tuple[int, int, int]:
    own, peer = _next_states(before, peer, bool(opener), flags)
    orig, resp = (own, peer) if opener else (peer, own)
    timer = EXTEND
    if own != before and (own >= RESET or (own == CLOSED and (peer >= CLOSED or peer == INACTIVE))):
        timer = CLOSE
    elif orig in _OPENING and resp == INACTIVE:
        timer = ATTEMPT if own != before else RETRY if own == SYN_SENT and flags & SYN else HOLD
    return own, peer, timer


def _conn_state(orig: int, resp: int, carried_data: int) -> str:
    orig_silent, resp_silent = orig in (INACTIVE, PARTIAL), resp in (INACTIVE, PARTIAL)
    if resp >= RESET:
        if orig in _OPENING or (orig >= RESET and not carried_data):
            return "REJ"
        return "RSTRH" if orig_silent else "RSTR"
    if orig >= RESET:
        if resp_silent:
            return "RSTOS0" if orig == RESET_AFTER_SYN else "OTH"
        return "RSTO"
    if orig == CLOSED:
        return "SF" if resp == CLOSED else "SH" if resp_silent else "S2"
    if resp == CLOSED:
        return "SHR" if orig_silent else "S3"
    return {(SYN_SENT, INACTIVE): "S0", (ESTABLISHED, ESTABLISHED): "S1"}.get((orig, resp), "OTH")


@cache
def transitions() -> np.ndarray:
    """Indexed by the sender's state, its peer's, whether the sender opened, and five flag bits."""
    cases = product(_STATES, _STATES, range(2), range(32))
    table = np.array([_transition(*case) for case in cases], TRANSITION)
    return table.reshape(len(_STATES), len(_STATES), 2, 32)


@cache
def conn_states() -> np.ndarray:
    """Positions in STATES, by the opener's state, the responder's, and whether data was sent."""
    table = [STATES.index(_conn_state(*case)) for case in product(_STATES, _STATES, range(2))]
    return np.array(table).reshape(len(_STATES), len(_STATES), 2)
