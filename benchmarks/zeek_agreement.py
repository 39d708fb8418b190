"""Compare the meter's flows with the conn.log that Zeek gives for the same captures.

TOCSIN_DATA=... python benchmarks/zeek_agreement.py
"""

from pathlib import Path

import polars as pl
from common import DATA

from tocsin.flows import read_flows

# Ours and Zeek's. The reference logs have their times masked, so they are read here as plain text.
COMPARED = {
    "src_ip": "id.orig_h",
    "src_port": "id.orig_p",
    "dst_ip": "id.resp_h",
    "dst_port": "id.resp_p",
    "proto": "proto",
    "state": "conn_state",
    "src_packets": "orig_pkts",
    "dst_packets": "resp_pkts",
    "src_bytes": "orig_ip_bytes",
    "dst_bytes": "resp_ip_bytes",
}
ALSO = {"src_payload": "orig_bytes", "dst_payload": "resp_bytes", "duration": "duration"}
TUNNELS = ["vxlan", "geneve"]


def read_reference(log: Path) -> pl.DataFrame:
    header = next(line for line in log.read_text().splitlines() if line.startswith("#fields"))
    table = pl.read_csv(
        log,
        separator="\t",
        comment_prefix="#",
        has_header=False,
        new_columns=header.split("\t")[1:],
        null_values="-",
    )
    inner = table.filter(~pl.col("service").is_in(TUNNELS).fill_null(False))
    return inner.select("service", **COMPARED, **ALSO)


def compare(folder: Path) -> pl.DataFrame:
    """A row for each connection of either side, with `zeek` and `tocsin` saying who has it."""
    pairs = []
    for capture in sorted(folder.glob("*.pcap*")):
        ours = read_flows(capture).select("service", *COMPARED, *ALSO)
        theirs = read_reference(capture.with_suffix(".conn.log")).cast(dict(ours.schema))
        # Numbering the repeats makes the join one to one.
        repeat = pl.int_range(pl.len()).over(list(COMPARED))
        pair = ours.with_columns(repeat=repeat, tocsin=True).join(
            theirs.with_columns(repeat=repeat, zeek=True),
            on=[*COMPARED, "repeat"],
            how="full",
            coalesce=True,
            suffix="_zeek",
        )
        pairs.append(pair.with_columns(capture=pl.lit(capture.name)))
    return pl.concat(pairs).with_columns(pl.col("tocsin", "zeek").fill_null(False))


def main() -> None:
    rows = compare(DATA / "zeek-reference")
    both = rows.filter("tocsin", "zeek")
    print(f"{len(both)} of Zeek's {rows['zeek'].sum()} connections match in {', '.join(COMPARED)}")
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, tbl_hide_column_data_types=True)
    print(rows.filter(pl.col("tocsin") != pl.col("zeek")).select("capture", "zeek", *COMPARED))
    for name in ALSO:
        known = both.drop_nulls(f"{name}_zeek")
        differing = known.filter((pl.col(name) - pl.col(f"{name}_zeek")).abs() > 2e-6)
        print(f"{name}: equal in {len(known) - len(differing)} of the {len(known)} that Zeek gives")
        if len(differing):
            print(differing.select("capture", "src_port", "dst_port", name, f"{name}_zeek"))
    named = both.drop_nulls("service")
    agreed = named.filter(pl.col("service").is_in(pl.col("service_zeek").str.split(",")))
    print(f"service: Zeek names {both['service_zeek'].count()}, Tocsin {len(named)}, ", end="")
    print(f"of which {len(agreed)} agree")


if __name__ == "__main__":
    main()
