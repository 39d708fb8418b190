import numpy as np
import polars as pl
import pytest
from traffic import (
    HOUR,
    LOGIN,
    SILENT,
    beacon,
    browsing,
    detect,
    flows,
    guessing,
    inside,
    outside,
    port_scan,
    serious,
)


def test_a_port_scan_is_one_incident_with_numbers_in_its_reason():
    (incident,) = detect(port_scan(ports=1000)).to_dicts()
    assert (incident["family"], incident["severity"]) == ("scan", "high")
    assert (incident["flows"], incident["ports"], incident["direction"]) == (1000, 1000, "internal")
    assert "10.0.0.66 probed 1,000 ports on 10.0.0.9" in incident["reasons"][0]


def test_a_scan_spread_over_a_day_is_found():
    assert serious(detect(port_scan(ports=40, gap=1800))) == [("scan", "10.0.0.66", "10.0.0.9")]


@pytest.mark.parametrize("targets", [inside(60), outside(60)], ids=["inside", "worm"])
def test_a_sweep_of_one_service_is_found(targets):
    sweep = flows(range(60), "10.0.0.66", targets, 23, **SILENT)
    assert serious(detect(sweep)) == [("scan", "10.0.0.66", None)]


@pytest.mark.parametrize("proto", ["tcp", "udp"])
@pytest.mark.parametrize("port", [6881, range(20000, 20400)], ids=["one port", "many ports"])
def test_peer_to_peer_traffic_to_silent_hosts_is_no_scan(proto, port):
    assert not serious(
        detect(flows(range(400), "10.0.0.7", outside(400), port, proto=proto, **SILENT))
    )


def test_an_outage_is_no_scan_and_a_dead_server_no_flood():
    servers = inside(30)
    before = flows(range(30), "10.0.0.7", servers, 445)
    during = flows(2 * HOUR + np.arange(30), "10.0.0.7", servers, 445, **SILENT)
    retries = flows(np.arange(3000) / 50, inside(500, 20) * 6, "10.0.0.9", 8443, **SILENT)
    assert not serious(detect(before, during, retries))


def test_a_flood_from_many_sources_is_one_incident_on_its_victim():
    sources = outside(30_000)
    (incident,) = detect(
        flows(np.arange(30_000) / 1000, sources, "10.0.0.80", 80, **SILENT)
    ).to_dicts()
    assert (incident["family"], incident["dst_ip"], incident["src_ip"]) == (
        "flood",
        "10.0.0.80",
        None,
    )
    assert incident["sources"] == len(set(sources))


@pytest.mark.parametrize(
    ("senders", "ports", "packets", "seconds"),
    [(40, 40, 100, 5.0), (1, 1, 4000, 0.1), (1, 3000, 1, 0.0)],
    ids=["a few sources", "one burst", "sprayed"],
)
def test_a_moment_of_a_udp_flood_is_enough(senders, ports, packets, seconds):
    sent = SILENT | {"src_packets": packets, "src_payload": 900 * packets, "duration": seconds}
    sources = outside(senders) * (ports // senders)
    flood = flows(
        np.arange(ports) / 1000,
        sources,
        "10.0.0.80",
        range(2000, 2000 + ports),
        proto="udp",
        **sent,
    )
    assert [(family, dst) for family, _, dst in serious(detect(flood))] == [("flood", "10.0.0.80")]


def test_a_one_way_video_stream_is_no_flood():
    sent = SILENT | {"src_packets": 600_000, "src_payload": 7 * 10**8, "duration": 600.0}
    assert not serious(detect(flows([0], "198.51.100.4", "10.0.0.80", 5004, proto="udp", **sent)))


def test_a_worms_sweep_of_telnet_gives_away_its_other_ports():
    worm = flows(range(600), "10.0.0.66", outside(600), [23, 9527] * 300, **SILENT)
    assert detect(worm).select("family", "flows").rows() == [("scan", 600)]


def test_guessing_at_a_local_database_is_told_from_its_use():
    def sessions(reply):
        return detect(flows(np.arange(60) / 5, "10.0.0.8", "10.0.0.22", 3306, dst_payload=reply))

    assert serious(sessions(160)) == [("brute-force", "10.0.0.8", "10.0.0.22")]
    assert not serious(sessions(2500))


def test_reflected_replies_name_the_victim_though_the_sensor_took_it_for_the_client():
    replies = SILENT | {"state": "OTH", "src_packets": 0, "dst_packets": 1}
    incidents = detect(flows(np.arange(500) / 100, "10.0.0.80", outside(500), 80, **replies))
    assert incidents.select("family", "dst_ip", "direction").rows() == [
        ("flood", "10.0.0.80", "inbound")
    ]


@pytest.mark.parametrize("host", ["10.0.0.80", "198.51.100.80"], ids=["local", "undeclared"])
def test_a_day_of_background_probes_is_one_low_incident(host):
    ports = np.random.default_rng(0).integers(1, 9000, 3000)
    probes = flows(np.arange(3000) * 28, outside(1000) * 3, host, ports, **SILENT)
    assert detect(probes).select("severity", "flows").rows() == [("low", 3000)]


def test_a_local_scanner_is_not_merged_into_the_background():
    probes = flows(np.arange(300) * 28, outside(300), "10.0.0.80", 23, **SILENT)
    incidents = detect(probes, port_scan(start=HOUR))
    assert incidents.select("severity", "src_ip").rows() == [("high", "10.0.0.66"), ("low", None)]


@pytest.mark.parametrize(("port", "service"), [(22, "ssh"), (902, "ssh"), (50022, None)])
def test_guessing_is_found_from_ten_attempts_on_any_port(port, service):
    assert serious(detect(guessing(port=port, service=service))) == [
        ("brute-force", "10.0.0.8", "10.0.0.22")
    ]
    assert not serious(detect(guessing(n=5, port=port, service=service)))


def test_internet_wide_guessing_at_one_service_is_one_incident():
    parts = [guessing(src, n=12, start=300 * i) for i, src in enumerate(outside(50))]
    (incident,) = detect(*parts).to_dicts()
    assert (incident["family"], incident["sources"], incident["dst_port"]) == (
        "brute-force",
        50,
        22,
    )


def test_a_health_check_over_ssh_is_no_guessing():
    checks = flows(np.arange(200) * 30, "10.0.0.8", "10.0.0.22", 22, **LOGIN | {"duration": 0.4})
    assert not serious(detect(checks))


@pytest.mark.parametrize("every", [2, 60, 900, HOUR])
@pytest.mark.parametrize("seed", range(3))
def test_a_beacon_is_found_from_twenty_jittered_connections(every, seed):
    incidents = detect(beacon(n=20, every=every, seed=seed), browsing())
    assert serious(incidents) == [("c2", "10.0.0.7", "203.0.113.9")]
    assert incidents["flows"][0] == 20


def test_heavy_jitter_takes_longer_but_is_found():
    assert serious(detect(beacon(n=60, jitter=0.5))) == [("c2", "10.0.0.7", "203.0.113.9")]


def test_random_visits_to_one_site_are_no_beacon():
    times = np.cumsum(np.random.default_rng(0).exponential(60, 1000))
    assert detect(flows(times, "10.0.0.7", "203.0.113.9", 443)).is_empty()


def test_an_updater_on_every_host_is_no_beacon_but_three_infected_hosts_are():
    def fleet(size):
        return detect(*(beacon(src, seed=seed) for seed, src in enumerate(inside(size))))

    assert not serious(fleet(20))
    assert fleet(3).select("family", "sources").rows() == [("c2", 3)]


@pytest.mark.parametrize(("proto", "state"), [("tcp", "S1"), ("udp", "SF")])
def test_slices_of_one_long_connection_are_no_beacon(proto, state):
    def slices(**fields):
        trace = beacon(jitter=0, port=8999, proto=proto, state=state, duration=5.0, **fields)
        return " ".join(detect(trace)["signal"])

    assert "beacon" not in slices(src_port=40000)
    assert "beacon" in slices()


def test_calls_to_a_controller_that_has_gone_are_c2():
    times = np.cumsum(np.random.default_rng(0).exponential(10, 100))
    calls = flows(times, "10.0.0.7", "203.0.113.9", 5888, **SILENT)
    assert serious(detect(calls)) == [("c2", "10.0.0.7", "203.0.113.9")]


def upload(hour, n_bytes):
    return flows([hour * HOUR], "10.0.0.7", "192.0.2.44", 443, src_payload=n_bytes, duration=300.0)


def test_exfiltration_is_judged_against_the_hosts_own_past():
    theft = upload(5.5, 2 * 10**9)
    assert serious(detect(browsing(), theft)) == [("exfiltration", "10.0.0.7", "192.0.2.44")]
    assert not serious(detect(browsing(), upload(0.5, 10**9), theft))
    assert not serious(detect(theft))


def test_a_server_that_never_opened_a_connection_has_a_past_too():
    visits = flows(np.arange(50) * 400, inside(50), "10.0.0.7", 445)
    assert serious(detect(visits, upload(6, 10**9))) == [("exfiltration", "10.0.0.7", "192.0.2.44")]


def test_a_flood_of_complete_requests_is_told_from_a_busy_site():
    def visits(sources):
        return detect(
            flows(np.arange(12_000) / 300, outside(sources) * (12_000 // sources), "10.0.0.80", 443)
        )

    assert serious(visits(200)) == [("flood", None, "10.0.0.80")]
    assert not serious(visits(4000))


def test_lateral_movement_is_a_burst_of_new_peers():
    def sessions(hour):
        return flows(hour * HOUR + np.arange(12) * 20, "10.0.0.7", inside(12), 445)

    assert serious(detect(browsing(), sessions(5))) == [("lateral", "10.0.0.7", None)]
    assert not serious(detect(browsing(), sessions(0), sessions(5)))


def test_two_sensors_views_count_once():
    traffic = pl.concat([port_scan(), beacon()])
    other = traffic.with_columns(
        pl.col("ts") + pl.duration(milliseconds=3), sensor=pl.lit("suricata")
    )
    fields = ("id", "family", "flows")
    assert detect(traffic, other).select(fields).equals(detect(traffic).select(fields))


def test_a_quiet_day_ends_an_incident():
    def count(pause):
        return len(detect(port_scan(), port_scan(start=pause * HOUR)))

    assert (count(23.5), count(25)) == (1, 2)


def test_settings_change_what_is_reported():
    scan = port_scan("198.51.100.1", "198.51.100.2", ports=20)
    assert detect(scan)["direction"].to_list() == ["external"]
    assert detect(scan, local="198.51.100.0/24")["direction"].to_list() == ["internal"]
    assert not serious(detect(scan, sensitivity="low"))
    assert detect(scan, allow="198.51.100.1").is_empty()
    assert serious(detect(scan, allow=[{"source": "198.51.100.1", "family": "c2"}]))
