import io

import polars as pl
import pytest

from tocsin.flows import FLOW_SCHEMA, ReadReport
from tocsin.flows.capture import read_capture


@pytest.fixture
def metered():
    """Meters one capture's bytes, and gives its flows in order of time and its report."""

    def meter(capture, **options):
        report = ReadReport("test.pcap")
        batches = [
            batch.rows for _, batch in read_capture([(io.BytesIO(capture), report)], **options)
        ]
        flows = pl.concat(batches) if batches else FLOW_SCHEMA.to_frame()
        return flows.sort("ts", maintain_order=True), report

    return meter
