import json
import re
from pathlib import Path

import msgspec
import pytest
from traces import BASELINE, TRACES, outcome
from traffic import port_scan, save

from tocsin.detectors import DETECTORS
from tocsin.outputs._mitre import TECHNIQUES

EXPECTED = json.loads(BASELINE.read_text())
DEFAULTS = {
    f"{name}.{field.name}": field.default
    for name, detector in DETECTORS.items()
    for field in msgspec.structs.fields(detector)
    if field.name != "enabled"
}


def test_every_parameter_has_its_traces():
    assert TRACES.keys() == DEFAULTS.keys() == EXPECTED.keys()


@pytest.mark.parametrize("factor", [0.7, 1.3])
@pytest.mark.parametrize("name", DEFAULTS)
def test_moving_a_parameter_either_way_changes_its_baseline(name, factor):
    detector, parameter = name.split(".")
    trace, *arguments = TRACES[name]
    moved = (
        DEFAULTS[name] * factor
        if DEFAULTS[name] > 3 or "jitter" in name
        else DEFAULTS[name] * factor**2
    )
    settings = {"detectors": {detector: {parameter: moved}}}
    assert any(
        outcome(trace(argument), **settings) != expected
        for argument, expected in zip(arguments, EXPECTED[name].values(), strict=True)
    )


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_detector_can_be_switched_off(detector):
    name = next(it for it in TRACES if it.startswith(f"{detector}."))
    trace, fires, _ = TRACES[name]
    assert f" {detector} " in str(EXPECTED[name]["fires"])
    assert f" {detector} " not in str(
        outcome(trace(fires), detectors={detector: {"enabled": False}})
    )


def test_the_manual_lists_each_parameter_with_its_default():
    page = (Path(__file__).parents[2] / "docs/detectors.md").read_text(encoding="utf-8")
    listed = {
        f"{section[1]}.{name}": float(default.replace(",", ""))
        for section in re.finditer(r"^## `(.+?)`(.*?)(?=^## |\Z)", page, re.M | re.S)
        for name, default in re.findall(r"^\| `(\w+)` \| ([\d,.]+) \|", section[2], re.M)
    }
    assert listed == DEFAULTS, "run scripts/detectors_page.py"
    assert {it.technique for it in DETECTORS.values()} <= TECHNIQUES.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detectors.portscan]\nports = 3", "no detector is called 'portscan'"),
        ("[detectors.port-scan]\nport = 3", "unknown setting 'detectors.port-scan.port'"),
        ("[detectors.port-scan]\nports = 0", "detectors.port-scan.ports: Expected `float` > 0"),
        ("[detectors.port-scan]\nports = nan", "detectors.port-scan.ports: Expected"),
        ("[detectors.port-scan]\nports = '3'", "detectors.port-scan.ports: Expected `float`"),
        ("detectors = 3", "detectors: Expected"),
        ("sensitivity = 'max'", "choose from low, normal, high"),
        ("[[allow]]\nport = 70000", "allow.port: Expected"),
        ("[[allow]]\nsource = 'printer'", "'printer' is not an address"),
        ("retention_days = -1", "retention_days: Expected"),
    ],
)
def test_a_faulty_setting_is_named_in_one_line(tocsin, tmp_path, text, message):
    (config := tmp_path / "tocsin.toml").write_text(text)
    result = tocsin("detect", save(tmp_path / "log.csv", port_scan()), "--config", config)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert str(config) in result.err


def test_the_settings_file_sets_parameters(tocsin, tmp_path):
    (config := tmp_path / "tocsin.toml").write_text("[detectors.port-scan]\nports = 8\n")
    log = save(tmp_path / "log.csv", port_scan(ports=10))
    assert "No incidents" in tocsin("detect", log).out
    assert "probed 10 ports" in tocsin("detect", log, "--config", config).out
