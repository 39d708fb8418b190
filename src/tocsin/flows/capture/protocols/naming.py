"""The name that each flow's client gave first, in a TLS hello or an HTTP request."""

import numpy as np
import polars as pl

from tocsin.flows._tidy import as_name, with_host
from tocsin.flows.capture.protocols.events import HTTP, TLS
from tocsin.flows.capture.protocols.http import HEAD
from tocsin.flows.names import IS_NAME
from tocsin.flows.schema import CLAIMED, PROXIED
from tocsin.kernels.groups import find, group_by


class GivenNames:
    """Keeps a name for as long as its flow is open."""

    def __init__(self) -> None:
        self._frames = [
            pl.DataFrame(schema={"flow": pl.UInt64, "name": pl.String, "proxied": pl.Boolean})
        ]

    def add(self, events: np.ndarray, texts: pl.Series) -> None:
        protocol = events["protocol"]
        asks = (protocol == TLS) | (protocol == HTTP) & (events["step"] == HEAD)
        if not len(at := np.flatnonzero(asks & ~events["is_reply"])):
            return
        flow = events["flow"][at].view(np.uint64)
        at = at[group_by(flow).first]
        for own in (TLS, HTTP):
            rows = events.take(at[protocol[at] == own])
            first = rows["first"].astype(np.uint32)
            if own == TLS:
                names = pl.select(name=as_name(pl.lit(texts.gather(first))), proxied=False)
            else:
                fields = {
                    it: texts.gather(first + n) for n, it in enumerate(("method", "target", "host"))
                }
                names = with_host(pl.DataFrame(fields)).select(name="host", proxied="proxied")
            if len(rows):
                names = names.select(
                    flow=rows["flow"].astype(np.uint64), name="name", proxied="proxied"
                )
                self._frames.append(names.filter(IS_NAME))

    def take(self, ended: np.ndarray) -> pl.DataFrame:
        """The `name` and `name_basis` of the flows with these numbers."""
        known = pl.concat(self._frames, rechunk=True)
        flows, ended = known["flow"].to_numpy(), ended.view(np.uint64)
        self._frames = [known.filter(find(flows, ended) < 0).with_columns(pl.col("name") + "")]
        basis = pl.when("proxied").then(pl.lit(PROXIED)).otherwise(pl.lit(CLAIMED))
        places = pl.Series(find(ended, flows)).replace(-1, None)
        return known.select("name", name_basis=basis).select(pl.all().gather(places))
