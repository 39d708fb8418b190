import json

import pytest
from traces import BASELINE, TRACES, outcome

EXPECTED = json.loads(BASELINE.read_text())


@pytest.mark.parametrize("name", TRACES)
def test_traces_on_either_side_of_a_threshold_give_the_stored_incidents(name):
    trace, fires, short = TRACES[name]
    assert {"fires": outcome(trace(fires)), "short": outcome(trace(short))} == EXPECTED[name]
