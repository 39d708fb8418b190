"""What the detectors of headers tell apart, beyond their thresholds."""

import numpy as np
import pytest
from intrusions import (
    DOMAIN,
    HOST,
    RESOLVER,
    SERVER,
    STRANGER,
    gibberish,
    https_to_an_obscure_name,
    implant,
    installs,
    logins,
    look_ups,
    replicates,
    spread,
    tunnel,
)
from traffic import HOUR, beacon, detect, flows, guessing, headers, outside, serious

from tocsin.detectors._channel_model import BUILT_IN, built_in
from tocsin.detectors._channel_signs import SIGNS

DAY = 24 * HOUR


def test_a_handful_of_posts_to_a_bare_address_is_c2_and_the_reason_says_why():
    found = detect(*implant([10, 95, 400, 430], method="POST"))
    assert serious(found) == [("c2", HOST, STRANGER)]
    assert "100% of its requests were uploads" in found["reasons"][0][0]
    assert "bare address" in found["reasons"][0][0]


def test_one_odd_exchange_is_only_low():
    found = detect(*implant([10], method="POST"))
    assert found.select("signal", "severity").rows() == [("channel", "low")]


def test_a_few_visits_to_an_obscure_site_are_nothing():
    assert detect(*https_to_an_obscure_name(4)).is_empty()


def test_a_punctual_beacon_is_raised_by_its_headers():
    times = np.arange(30) * 1800.0 + 5
    assert detect(implant(times)[-1])["severity"].to_list() == ["low"]
    assert serious(detect(*implant(times, method="POST"))) == [("c2", HOST, STRANGER)]


def test_the_controllers_of_one_infection_are_one_incident():
    hosts = ("10.0.0.7", "10.0.0.8")
    found = detect(*(beacon(src, dst, port=4444) for src in hosts for dst in outside(8)))
    assert found.select("sources", "destinations").rows() == [(2, 8)]


def test_no_weight_turns_against_its_sign_and_the_model_is_small():
    against = np.array([it.telling is not None for it in SIGNS.values()])
    assert (built_in().weights * np.where(against, 1, -1) >= 0).all()
    assert built_in().credits
    assert BUILT_IN.stat().st_size < 10_000


def test_a_tunnel_is_blamed_on_the_client_and_not_on_its_resolver():
    found = detect(tunnel(60), tunnel(60, src=RESOLVER, dst=STRANGER))
    assert found.select("src_ip", "dst_name").rows() == [(HOST, DOMAIN)]


def test_an_antivirus_that_asks_dns_about_files_is_no_tunnel():
    names = [f"{it}.avqs.mcafee.com" for it in gibberish(200, 50)]
    assert detect(look_ups(spread(200, HOUR), names)).is_empty()


def test_a_controller_may_replicate():
    kerberos = flows([1], "10.0.0.9", HOST, 88)
    assert serious(detect(replicates([50]))) == [("credential-access", HOST, SERVER)]
    assert detect(replicates([50]), kerberos).is_empty()
    assert detect(replicates([50]), replicates([90], src=SERVER, dst=HOST)).is_empty()


def test_what_a_host_does_every_few_days_becomes_low():
    found = detect(installs(np.arange(3) * 2 * DAY + 50)).sort("first_seen")
    assert found["severity"].to_list() == ["medium", "medium", "low"]


@pytest.mark.parametrize("success", [False, True])
def test_logins_that_succeed_are_no_guessing(success):
    sessions = guessing(HOST, SERVER, 20, port=21)
    results = logins(["anonymous"] * 20, success=success, port=21, times=spread(20, 80))
    assert bool(serious(detect(results, sessions))) != success


def test_a_record_is_not_taken_for_a_repeat_of_its_flow():
    times = np.arange(40) * 60.0
    hellos = headers("tls", times, HOST, STRANGER, 443, version="TLS 1.3")
    assert detect(hellos, flows(times, HOST, STRANGER, 443))["flows"].to_list() == [40]


def test_records_given_twice_count_once():
    assert detect(tunnel(20), tunnel(20)).is_empty()
