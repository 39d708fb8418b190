"""The labelled networks and captures: what each holds, and the built-in model's training set."""

from functools import cache

import polars as pl
from common import DATA

from tocsin.detection.training import Examples, train
from tocsin.features.context import with_context
from tocsin.features.matrix import flow_features
from tocsin.flows import open_inputs, read_joined

NETWORKS = {
    "iot23-34-1": ["iot23/malware-34-1*"],
    "iot23-others": ["iot23/benign-*", "iot23/malware-20-1*", "iot23/malware-42-1*"],
    "botnet-4": ["ctu-zeek/botnet-4*"],
    "normal-4x": ["ctu-zeek/normal-4*"],
    "sme11": ["ctu-zeek/sme11*", "ctu-zeek/idps*"],
    "ctu13-s11": ["ctu13/s11*"],
    "uwf": ["uwf/*"],
}

# Each attack capture's family, and its attacker or, for a flood, its victim.
ATTACKS = {
    "ddos-*": ("flood", "10.10.10.10"),
    "nmap-*": ("scan", "192.168.1.10"),
    "ppa-portscan*": ("scan", "10.100.25.14"),
    "slips-beacon*": ("c2", "147.32.80.37"),
    "slips-icmp-sweep*": ("scan", "192.168.1.109"),
    "slips-ssh*": ("brute-force", "147.32.80.40"),
    "zeek-ftp*": ("brute-force", "192.168.56.1"),
}

CREDITS = [
    "IoT-23, CTU-13, CTU-SME-11 and other CTU captures: Stratosphere Laboratory, CTU in Prague",
    "UWF-ZeekData: University of West Florida",
    "Sample captures from Slips, Zeek, NFStream, PcapPlusPlus and StopDDoS, and nmap captures",
]

ROWS_PER_CLASS = 3000  # from any one source, so that no network speaks for all


def logs_of(network):
    return sorted(path for glob in NETWORKS[network] for path in DATA.glob(f"networks/{glob}"))


def attack_captures():
    for glob, truth in ATTACKS.items():
        for path in sorted(DATA.glob(f"captures/attack/{glob}")):
            yield path, *truth


def benign_captures():
    return sorted(DATA.glob("captures/benign/*"))


def doubted(path):
    """The flows labelled benign that are almost surely not, which count as unlabelled."""
    source, destination, port = pl.col("src_ip"), pl.col("dst_ip"), pl.col("dst_port")
    groups = {
        "botnet-4": (source == "10.0.2.19") & (port > 1023),
        "s11-": (source == "147.32.84.164") & (destination == "147.32.96.69"),
        "malware-42-1": port == 4975,
    }
    group = next((it for name, it in groups.items() if path.name.startswith(name)), pl.lit(False))
    return (group & (pl.col("label") == "benign")).fill_null(False)


@cache
def flows_of(path):
    """A file's flows with their context. `given` is the label as published."""
    records = read_joined(open_inputs(path).sources)
    flows = pl.concat(with_context(records)).sort("row")
    return flows.with_columns(given="label", label=pl.when(~doubted(path)).then("label"))


def as_family(label):
    name = label.str.to_lowercase()
    return (
        pl.when(name.is_null() | (name == "benign"))
        .then(name)
        .when(name.str.contains("ddos|icmp"))
        .then(pl.lit("flood"))
        .when(name.str.contains("scan|external-attack"))
        .then(pl.lit("scan"))
        .otherwise(pl.lit("c2"))
    )


def sources():
    """Yield each source's name and its labelled flows."""
    for network in NETWORKS:
        for path in logs_of(network):
            yield network, flows_of(path).with_columns(label=as_family(pl.col("label")))
    for path in benign_captures():
        yield "benign captures", flows_of(path).with_columns(label=pl.lit("benign"))
    for path, family, host in attack_captures():
        involved = (pl.col("src_ip") == host) | (pl.col("dst_ip") == host) & (family == "flood")
        yield path.name, flows_of(path).with_columns(label=pl.when(involved).then(pl.lit(family)))


def build(leave_out=(), seed=0):
    """Fit the flow model on every source but those named."""
    parts = []
    for name, flows in sources():
        if name not in leave_out:
            labelled = flows.drop_nulls("label").sample(fraction=1, shuffle=True, seed=seed)
            labelled = labelled.group_by("label", maintain_order=True).head(ROWS_PER_CLASS)
            parts.append(flow_features(labelled).with_columns(labelled["label"]))
    rows = pl.concat(parts)
    model = train(Examples("flows", "corpus", rows.drop("label"), rows["label"]), seed=seed)
    model.about.built_in, model.about.credits = True, CREDITS
    return model
