"""What names do to channels, approvals and outputs."""

import json

import messages
import numpy as np
import polars as pl
import pytest
from intrusions import DOMAIN, tunnel
from packets import pcap
from sites import judge, stored
from traffic import HOUR, beacon, flows, outside, serious
from watching import Watch, append

from tocsin import detect, read_flows, read_records
from tocsin.demo import write_logs, write_zeek
from tocsin.errors import InputError
from tocsin.flows.records import ENDS, FLOWS, RECORD_SCHEMAS

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")

NAME = "updates.vendor.example"


def traffic(flows, name=NAME, *, looked_up=True, proxied=False):
    """Flows, with a hello or a CONNECT in each, and a look-up before each."""
    flows = flows.with_columns(uid=pl.format("C{}-{}", "src_ip", pl.col("ts").dt.epoch("us")))
    ends = flows.select(*ENDS, name=pl.lit(name if isinstance(name, str) else pl.Series(name)))
    logs = {FLOWS: flows}
    if proxied:
        logs["http"] = ends.with_columns(method=pl.lit("CONNECT"), target=pl.col("name") + ":443")
    else:
        logs["tls"] = ends.with_columns(server_name="name")
    if looked_up:
        logs["dns"] = ends.with_columns(
            pl.col("ts") - pl.duration(seconds=1),
            query="name",
            answers=pl.concat_list("dst_ip"),
            dst_ip=pl.lit("10.0.0.53"),
            dst_port=53,
        )
    return logs


@pytest.fixture
def folder(tmp_path):
    def folder(*parts):
        path = tmp_path / f"logs{len(list(tmp_path.iterdir()))}"
        path.mkdir()
        logs = {}
        for kind in {kind for part in parts for kind in part}:
            blank = [RECORD_SCHEMAS[kind].to_frame()] if kind != FLOWS else []
            own = [part[kind] for part in parts if kind in part]
            logs[kind] = pl.concat([*blank, *own], how="diagonal_relaxed")
        write_logs(logs, path)
        return path

    return folder


def test_a_peer_that_changes_address_is_one_channel(folder):
    logs = folder(traffic(beacon(dst=outside(40))))
    assert serious(detect(logs / "conn.log")) == []
    found = detect(logs).select("family", "names", "dst_name", "destinations", "flows")
    assert found.rows() == [("c2", [NAME], NAME, 40, 40)]


def test_a_beacon_behind_a_busy_proxy_is_found(folder):
    times = np.random.default_rng(0).uniform(0, 2400, 300)
    browsing = traffic(
        flows(times, "10.0.0.7", "10.0.0.40", 3128),
        [f"s{n % 90}.example" for n in range(300)],
        looked_up=False,
        proxied=True,
    )
    own = traffic(beacon(dst="10.0.0.40", port=3128), looked_up=False, proxied=True)
    found = detect(folder(browsing, own)).filter(pl.col("severity") != "low")
    assert found.select("dst_name", "direction", "flows").rows() == [(NAME, "outbound", 40)]
    assert f"{NAME} (through 10.0.0.40)" in found["reasons"][0][0]


def test_a_new_name_for_each_check_in_hides_nothing(folder):
    logs = folder(traffic(beacon(), [f"{n}.vendor.example" for n in range(40)]))
    assert serious(detect(logs)) == [("c2", "10.0.0.7", "203.0.113.9")]


@pytest.mark.parametrize(
    "allow",
    [
        "vendor.example",
        "*.VENDOR.example.",
        [{"destination": ["192.0.2.0/24", NAME], "port": [80, 443], "comment": "ours"}],
    ],
)
def test_only_a_name_that_dns_bears_out_is_allowed(folder, allow):
    forged = traffic(beacon("10.0.0.8", "198.51.100.6"), looked_up=False)
    near = traffic(beacon("10.0.0.9", "198.51.100.7"), "evilvendor.example")
    found = detect(folder(traffic(beacon()), forged, near), allow=allow)
    assert [it[1] for it in serious(found)] == ["10.0.0.8", "10.0.0.9"]
    assert "though DNS did not" in found.filter(src_ip="10.0.0.8")["reasons"][0][0]


def test_with_no_dns_in_sight_the_clients_word_stands(folder):
    assert serious(detect(folder(traffic(beacon(), looked_up=False)), allow=NAME)) == []


def test_allowing_a_domain_hides_what_a_site_already_has(folder, tmp_path):
    detect(folder(traffic(beacon(dst=outside(40)))), site=tmp_path / "site")
    detect(
        folder(
            {FLOWS: flows([90 * HOUR], "10.0.0.7", "10.0.0.8", 80).with_columns(uid=pl.lit("C"))}
        ),
        site=tmp_path / "site",
        allow=NAME,
    )
    assert stored(tmp_path / "site").filter(family="c2").is_empty()


def test_a_verdict_follows_a_name_to_new_addresses_but_not_to_a_forger(folder, tmp_path):
    site = tmp_path / "site"
    detect(folder(traffic(beacon())), site=site)
    judge(site, "benign", family="c2")
    moved = traffic(beacon(dst="203.0.113.77", start=30 * HOUR))
    forged = traffic(beacon(dst="198.51.100.6", start=30 * HOUR, seed=1), looked_up=False)
    assert serious(detect(folder(moved, forged), site=site)) == [("c2", "10.0.0.7", "198.51.100.6")]


def test_a_verdict_on_an_address_still_holds_once_it_has_a_name(folder, tmp_path):
    site = tmp_path / "site"
    detect(folder(traffic(beacon())) / "conn.log", site=site)
    judge(site, "benign", family="c2")
    assert serious(detect(folder(traffic(beacon(start=50 * HOUR))), site=site)) == []


def test_a_verdict_may_cover_a_domain_and_say_why(tocsin, folder, tmp_path):
    site = tmp_path / "site"
    id = detect(folder(traffic(beacon())), site=site)["id"].item()
    options = "--verdict", "benign", "--domain", "vendor.example", "--note", "our updater"
    assert tocsin("review", "--site", site, "--incident", id, *options).status == 0
    assert "*.vendor.example on 443/tcp" in (
        listed := tocsin("review", "--site", site, "--list").out
    )
    assert "(our updater)" in listed
    tocsin("review", "--site", site, "--incident", id, *options[:-1], "asked again")
    assert "(our updater; asked again)" in tocsin("review", "--site", site, "--list").out
    other = traffic(beacon(dst="203.0.113.77", start=HOUR), "eu.vendor.example")
    assert serious(detect(folder(other), site=site)) == []


def test_records_name_the_flows_of_a_later_run(folder, tmp_path):
    logs, site = folder(traffic(beacon(dst=outside(40)))), tmp_path / "site"
    for name in ("dns.log", "ssl.log"):
        assert detect(logs / name, site=site).is_empty()
    assert detect(logs / "conn.log", site=site)["dst_name"].to_list() == [NAME]


@pytest.mark.parametrize("restart", [False, True])
def test_watch_names_flows_from_logs_that_came_before_them(folder, tmp_path, restart):
    logs, live = folder(traffic(beacon(dst=outside(40)))), tmp_path / "live"
    live.mkdir()
    watching = Watch(tmp_path / "site", live).start()
    for name in ("ssl.log", "dns.log", "conn.log"):
        append(live / name, (logs / name).read_bytes())
        if restart:
            watching.stop()
            watching.start()
    watching.stop()
    assert [it["dst_name"] for it in watching.reports] == [NAME]


def test_names_survive_a_file_of_flows(tocsin, folder, tmp_path):
    logs = folder(traffic(beacon(), "=evil.example"))
    for name in ("flows.csv", "flows.parquet"):
        tocsin("flows", logs, "--out", tmp_path / name)
        assert read_flows(tmp_path / name).select("name", "name_basis").unique().rows() == [
            ("=evil.example", "dns")
        ]


@pytest.mark.parametrize(
    ("format", "path"),
    [
        ("eve", ("tls", "sni")),
        ("ecs", ("destination", "domain")),
        ("jsonl", ("names", 0)),
        ("ocsf", ("evidences", 0, "dst_endpoint", "hostname")),
    ],
)
def test_each_format_has_the_name_in_its_own_field(tocsin, folder, format, path):
    text = tocsin("detect", folder(traffic(beacon(service="ssl"))), "--format", format).out
    value = json.loads(text)
    for step in path:
        value = value[step]
    assert value == NAME
    assert format == "jsonl" or f'http.host == \\"{NAME}\\"' in text


def open_and_closed(tmp_path):
    def view(name, share):
        upload = flows(
            [0],
            "10.0.0.7",
            "192.0.2.1",
            443,
            uid="C1",
            duration=9000 * share,
            src_payload=int(2e8 * share),
        )
        write_zeek(upload, tmp_path / name)
        return tmp_path / name

    return view("conn_long.1.log", 0.25), view("open_conn.log", 0.5), view("conn.log", 1)


def test_a_view_of_an_open_connection_yields_to_a_later_one_and_to_its_end(tmp_path):
    early, late, ended = open_and_closed(tmp_path)
    assert read_flows([late, early]).select("sensor", "src_payload").rows() == [
        ("zeek-open", 10**8)
    ]
    assert read_flows([ended, late, early])["src_payload"].to_list() == [2 * 10**8]


def test_views_in_runs_of_their_own_add_up_to_the_connection(tmp_path):
    for path in (*open_and_closed(tmp_path), tmp_path / "conn.log"):
        detect(path, site=tmp_path / "site")
    from tocsin.site import Site
    from tocsin.site.sample import stored_sample

    with Site(tmp_path / "site") as site:
        assert sorted(stored_sample(site.store)["src_payload"]) == [5e7, 5e7, 1e8]


def test_arp_alone_is_valid_input(tocsin, tmp_path):
    (path := tmp_path / "arp.pcap").write_bytes(pcap([(0, messages.arp())]))
    assert tocsin("detect", path).status == 0
    assert tocsin("flows", path, "--records", "arp", "--out", tmp_path / "arp.csv").status == 0
    assert (
        pl.read_csv(tmp_path / "arp.csv")["mac"].to_list()
        == read_records(path, "arp")["mac"].to_list()
        == ["02:00:00:00:00:07"]
    )
    assert read_records(path, "dns").schema == RECORD_SCHEMAS["dns"]
    with pytest.raises(InputError, match="no kind of record"):
        read_records(path, "gopher")


def test_a_verdict_does_not_cover_all_that_anyone_can_register(tocsin, folder, tmp_path):
    id = detect(folder(traffic(beacon())), site=(site := tmp_path / "site"))["id"].item()
    options = "--incident", id, "--verdict", "benign", "--domain", "co.uk"
    assert "anyone can register" in tocsin("review", "--site", site, *options).err


@pytest.fixture
def tunnel_log(folder):
    return folder({FLOWS: beacon(), "dns": tunnel(60).rows}) / "dns.log"


def test_a_run_without_flows_says_what_it_cannot_find(tocsin, tunnel_log):
    assert "there are no flows" in tocsin("detect", tunnel_log).err
    assert "there are no flows" not in tocsin("detect", tunnel_log.parent).err


@pytest.mark.parametrize("format", ["table", "jsonl", "eve", "ecs", "ocsf"])
def test_an_incident_of_records_alone_reaches_every_output(tocsin, tunnel_log, tmp_path, format):
    report = tmp_path / "report.html"
    out = tocsin("detect", tunnel_log, "--format", format, "--report", report).out
    for text in (out, report.read_text()):
        assert DOMAIN in text
        assert "None" not in text


@pytest.mark.parametrize(("verdict", "later"), [("benign", 0), ("attack", 1)])
def test_an_incident_of_records_alone_takes_a_verdict(folder, tunnel_log, tmp_path, verdict, later):
    detect(tunnel_log, site=(site := tmp_path / "site"))
    judge(site, verdict, family="c2")
    again = tunnel(60).rows.with_columns(pl.col("ts") + pl.duration(days=3))
    found = detect(folder({FLOWS: beacon(n=1, start=72 * HOUR), "dns": again}), site=site)
    assert len(serious(found)) == later
