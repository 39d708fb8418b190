"""What the frozen sites and models in `released/` were given, and what follows it.

The files there were made by the first release, with `python tests/released_traffic.py` in a
checkout of it. They stand for what users have stored, so neither they nor this data may change.
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from subprocess import check_output

import numpy as np
import polars as pl
from traffic import (
    HOUR,
    SILENT,
    beacon,
    browsing,
    flows,
    guessing,
    inside,
    outside,
    port_scan,
    save,
)

FOLDER = Path(__file__).with_name("released")
DAY = 24 * HOUR
CUT = 2 * DAY + 12 * HOUR  # the flow site has seen what came before this


def flow_traffic():
    def upload(hour, dst, size):
        return flows([hour * HOUR], "10.0.0.7", dst, 443, src_payload=size, duration=300.0)

    return pl.concat(
        [
            browsing(hours=80, n=400),
            port_scan(start=HOUR, ports=40),  # called benign
            port_scan(start=CUT + HOUR, ports=40),
            port_scan("10.0.0.67", start=CUT - HOUR, ports=30),  # left open
            guessing(start=2 * HOUR, n=14),  # confirmed
            flows(3 * HOUR + np.arange(400) / 100, outside(400), "10.0.0.80", 80, **SILENT),
            flows(np.arange(30) ** 2, "10.0.0.30", "10.0.0.31", 4444, dst_payload=70_000),
            beacon(dst="203.0.113.9", n=150, every=600, start=CUT - 20 * HOUR),  # goes on
            beacon(dst="203.0.113.10", n=24, every=HOUR, start=CUT - 12.5 * HOUR),  # half finished
            beacon(dst="203.0.113.11", n=21, every=4 * HOUR, jitter=0.05, port=8443),  # so is this
            port_scan("10.0.0.68", ports=20, gap=HOUR, start=CUT - 9.5 * HOUR),  # and this
            # The second upload is no more than the host's habit, and the third goes elsewhere.
            upload(0.5, "192.0.2.44", 10**9),
            upload(61, "192.0.2.44", 2 * 10**9),
            upload(62, "198.51.100.44", 10**8),
            # These peers are not new the second time.
            flows(np.arange(12) * 20, "10.0.0.7", inside(12), 445),
            flows(CUT + HOUR + np.arange(12) * 20, "10.0.0.7", inside(12), 445),
        ]
    ).sort("ts")


def flow_halves():
    """What the flow site was given by `detect`, what by a `watch` that was killed, and the rest."""
    traffic = flow_traffic()
    seconds = (pl.col("ts") - pl.col("ts").min().dt.truncate("1d")).dt.total_seconds()
    bounds = (0, CUT - 2 * HOUR), (CUT - 2 * HOUR, CUT), (CUT, 9 * DAY)
    return [traffic.filter(seconds.is_between(*it, closed="left")) for it in bounds]


def table(seed=0, n=120):
    rng = np.random.default_rng(seed)
    kind = np.arange(n) % 4
    columns = {name: rng.normal(10 + 8 * (kind == 0), 1).round(2) for name in ("size", "rate")}
    columns["gap"] = rng.normal(10 + 8 * (kind == 1), 1).round(2)
    label = np.array(["worm", "dos", "normal", "normal"])[kind]
    return pl.DataFrame(columns | {"kind": np.where(kind == 0, "x", "y"), "label": label})


def _tocsin(*arguments):
    return check_output([sys.executable, "-m", "tocsin", *map(str, arguments)], text=True)


def _freeze(site):
    listed = _tocsin("incidents", "--site", site, "--all", "--format", "jsonl")
    (FOLDER / f"{site}.incidents.jsonl").write_text(listed)
    (FOLDER / f"{site}.verdicts.txt").write_text(_tocsin("review", "--site", site, "--list"))
    with zipfile.ZipFile(FOLDER / f"{site}.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.write(Path(site, "site.db"), "site.db")


def _make_flow_site():
    from watching import Watch, append, zeek_lines

    from tocsin.site import Review, Site

    first, second, _ = flow_halves()
    _tocsin("detect", save("first.parquet", first), "--site", "flow-site")
    with Site("flow-site") as site:
        review, incidents = Review(site), site.incidents()
        review.answer(incidents.filter(src_ip="10.0.0.66")["id"].item(), "benign")
        review.answer(incidents.filter(family="brute-force")["id"].item(), "attack")
        site.verdicts.revoke(
            [review.answer(incidents.filter(family="flood")["id"].item(), "benign")]
        )
        questions = review.questions(200)
        review.answer(questions.filter(dst_port=4444)["id"][0], "webshell")
        ordinary = questions.filter(pl.col("scope").is_null(), dst_port=443)["id"]
        review.answer(ordinary[0], "benign")
        review.answer(ordinary[1], None)
        review.learn()
        unanswered = questions.filter(pl.col("scope").str.starts_with("c2"))["id"][0]
        (FOLDER / "flow-site.question.txt").write_text(unanswered)
    header, records = zeek_lines(Path(), second)
    append(Path("conn.log"), header)
    watching = Watch(Path("flow-site"), "conn.log").start()
    append(Path("conn.log"), *records)
    watching.turn()
    watching.kill()  # which leaves its flows in the journal
    _freeze("flow-site")


def _make_table_site():
    from tocsin.site import Review, Site

    _tocsin("detect", "target.csv", "--model", "adaptive", "--site", "table-site")
    with Site("table-site") as site:
        review = Review(site)
        labels = table(seed=1)["label"]
        for question, row in review.questions(4).select("id", "row").rows():
            review.answer(question, labels[row])
        review.learn()
    _freeze("table-site")


def _make_models():
    from tocsin.learn import METHODS

    table().write_csv("source.csv")
    table(seed=1).write_csv("target.csv")
    scores = {}
    with zipfile.ZipFile(FOLDER / "models.zip", "w", zipfile.ZIP_LZMA) as archive:
        for name, method in METHODS.items():
            target = ["--target", "target.csv"] if method.takes_target else []
            _tocsin("train", "source.csv", "--method", name, "--out", name, *target)
            _tocsin("detect", "target.csv", "--model", name, "--scores", "scores.csv")
            scores[name] = "".join(it[0] for it in pl.read_csv("scores.csv")["family"])
            archive.write(name)
        shell = flows(np.arange(80) ** 2, "10.0.0.30", "10.0.0.31", 4444, label="worm")
        save("flows.csv", shell, browsing(n=160).with_columns(label=pl.lit("benign")))
        _tocsin("train", "flows.csv", "--out", "flow-model")
        archive.write("flow-model")
    (FOLDER / "models.json").write_text(json.dumps(scores, indent=1) + "\n")


if __name__ == "__main__":
    FOLDER = FOLDER.resolve()
    os.chdir(scratch := tempfile.mkdtemp())
    _make_flow_site()
    _make_models()
    _make_table_site()
    shutil.rmtree(scratch)
