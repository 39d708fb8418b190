from ipaddress import ip_address, ip_network

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tocsin.demo import generate_office, write_office
from tocsin.detection.record import FAMILIES
from tocsin.errors import InputError
from tocsin.flows import read_flows
from tocsin.flows.schema import BENIGN, FLOW_SCHEMA, STATES

DOCUMENTATION = [ip_network(net) for net in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")]


@pytest.fixture(scope="module")
def office():
    return generate_office(hosts=30)


def test_flows_are_physically_possible(office):
    flows, _ = office
    assert flows.schema == FLOW_SCHEMA
    assert set(flows["state"]) <= set(STATES)
    assert flows["uid"].is_unique().all()
    assert (flows["src_ip"] != flows["dst_ip"]).all()
    assert (flows["src_packets"] > 0).all()
    assert (flows.filter(state="S0")["dst_packets"] == 0).all()
    for end in ("src", "dst"):
        packets, size = flows[f"{end}_packets"], flows[f"{end}_bytes"]
        assert (size >= flows[f"{end}_payload"] + 28 * packets).all()
        assert (size <= 1500 * packets).all()


def test_flows_come_as_they_end_not_as_they_start(office):
    flows, _ = office
    ends = flows["ts"].dt.epoch("us") / 1e6 + flows["duration"]
    assert not flows["ts"].is_sorted()
    assert (ends.cum_max() - ends).max() <= 300


def test_the_listed_attacks_are_the_labelled_flows(office):
    flows, planted = office
    assert {attack.family for attack in planted} <= set(FAMILIES)
    assert len({attack.family for attack in planted}) == 6
    listed = 0
    for attack in planted:
        ends = {"src_ip": attack.source, "dst_ip": attack.destination}
        found = flows.filter(label=attack.family, **{end: ip for end, ip in ends.items() if ip})
        assert found.height >= 10, attack
        listed += found.height
    assert listed == flows.filter(pl.col("label") != BENIGN).height


def test_only_attackers_use_documentation_addresses(office):
    flows, planted = office
    outside = {*flows.filter(src_local=False)["src_ip"], *flows.filter(dst_local=False)["dst_ip"]}
    named = {end for attack in planted for end in (attack.source, attack.destination)}
    for address in map(ip_address, outside - {"255.255.255.255"}):
        if str(address) in named:
            assert any(address in network for network in DOCUMENTATION)
        else:
            assert address.is_global or address.is_multicast


def test_a_seed_fixes_the_benign_flows(office):
    quiet, planted = generate_office(hosts=30, attacks=False)
    assert planted == []
    assert_frame_equal(quiet, office[0].filter(~pl.col("label").is_in(FAMILIES).fill_null(False)))
    assert not quiet.equals(generate_office(hosts=30, attacks=False, seed=1)[0])


def test_weekends_are_quiet():
    flows, _ = generate_office(hosts=30, days=5, attacks=False)
    by_day = dict(flows.filter(dst_port=3128).group_by(pl.col("ts").dt.weekday()).len().iter_rows())
    assert by_day.get(6, 0) < by_day[5] / 2


@pytest.mark.parametrize("size", [{"hosts": 5}, {"days": 0}, {"hosts": 10**6}])
def test_impossible_offices_are_refused(size):
    with pytest.raises(InputError, match="office: needs"):
        generate_office(**size)


def test_the_log_says_that_it_is_synthetic(tmp_path, office):
    assert write_office(tmp_path / "conn.log", hosts=30) == office[1]
    head = (tmp_path / "conn.log").read_text()[:1000]
    assert "# Synthetic traffic" in head
    assert "label" not in head


def test_the_log_reads_back_as_the_flows(tmp_path, office):
    write_office(tmp_path / "conn.log", hosts=30, labels=True)
    read = read_flows(tmp_path / "conn.log").select(FLOW_SCHEMA.names())
    unset_for_lone_packets = ["duration", "src_payload", "dst_payload"]
    assert_frame_equal(read.drop(unset_for_lone_packets), office[0].drop(unset_for_lone_packets))
