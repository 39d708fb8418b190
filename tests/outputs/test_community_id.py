import json

import pytest

from tocsin.outputs import community_id

ENDS = ("src_ip", "dst_ip", "src_port", "dst_port", "proto")


def test_published_vectors(data):
    vectors = json.loads((data / "schemas/community-id-vectors.json").read_text())
    names = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp", 132: "sctp"}
    assert vectors
    for vector in vectors:
        ends = [vector[name] for name in ("saddr", "daddr", "sport", "dport")]
        flow = dict(
            zip(ENDS, [*ends, names.get(vector["proto"], str(vector["proto"]))], strict=True)
        )
        assert community_id(flow) == vector["communityid"], vector


@pytest.mark.parametrize(
    ("flow", "reply"),
    [
        (("10.0.0.2", "10.0.0.1", 5000, 53, "udp"), ("10.0.0.1", "10.0.0.2", 53, 5000, "udp")),
        (("::1", "::1", 5000, 80, "tcp"), ("::1", "::1", 80, 5000, "tcp")),
        (("::2", "::1", 128, 129, "icmp"), ("::1", "::2", 129, 0, "icmp")),
        (("10.0.0.2", "10.0.0.1", 0, 0, "gre"), ("10.0.0.1", "10.0.0.2", None, None, "47")),
    ],
)
def test_both_directions_share_a_hash(flow, reply):
    there, back = (community_id(dict(zip(ENDS, ends, strict=True))) for ends in (flow, reply))
    assert there is not None
    assert there == back


def test_icmp_errors_keep_their_direction(flow):
    error = flow | {"proto": "icmp", "src_port": 3, "dst_port": 3}
    back = error | {"src_ip": flow["dst_ip"], "dst_ip": flow["src_ip"]}
    assert community_id(error) != community_id(back)


@pytest.mark.parametrize(
    "change",
    [{"src_ip": None}, {"dst_ip": "::1"}, {"src_port": None}, {"dst_port": 70000}, {"proto": "x"}],
)
def test_no_hash_is_better_than_a_wrong_one(flow, change):
    assert community_id(flow | change) is None
