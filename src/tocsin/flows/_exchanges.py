"""Pairing requests with their replies, whatever batches they come in."""

import numpy as np
import polars as pl

TIMEOUT = 30_000_000  # microseconds for which a request waits
_MOST_WAITING = 1 << 18


class Exchanges:
    """Takes messages in order, each with a `key`, a `time` in microseconds and `is_reply`.

    A reply answers the message before it with its key, if that is a request.
    """

    def __init__(self) -> None:
        self.waiting = pl.DataFrame()

    def pair(
        self, messages: pl.DataFrame | None, over: pl.Expr | bool = False
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each exchange's first message and, row for row, its reply, or nulls.

        Requests for which `over` holds wait no longer.
        """
        if messages is None:
            messages = self.waiting
        elif len(self.waiting):
            messages = pl.concat([self.waiting, messages])
        if messages.is_empty():
            return messages, messages
        key, time, is_reply = (messages[it].to_numpy() for it in ("key", "time", "is_reply"))
        order = np.argsort(key, kind="stable")
        same = key[order[1:]] == key[order[:-1]]
        earlier, later = order[:-1][same], order[1:][same]
        pairs = ~is_reply[earlier] & is_reply[later] & (time[later] - time[earlier] <= TIMEOUT)
        reply = np.where(is_reply, np.arange(len(key)), -1)
        reply[earlier[pairs]] = later[pairs]
        waits = ~is_reply & (time >= time[-1] - TIMEOUT)
        waits &= ~messages.with_columns(over=over)["over"].to_numpy()
        waits[earlier] = False
        waits[np.flatnonzero(waits)[:-_MOST_WAITING]] = False
        done = ~waits
        done[later[pairs]] = False
        self.waiting = messages.filter(waits)
        replies = pl.Series(reply[done]).replace(-1, None)
        return messages.filter(done), messages.select(pl.all().gather(replies))
