"""Writes made-up traffic as Zeek logs that say so."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from tocsin.files import replacing
from tocsin.flows.records import FLOWS

Columns = dict[str, tuple[str, pl.Expr]]  # each with its type in Zeek

_TCP_HISTORIES = {
    "SF": "ShADadFf", "S0": "S", "REJ": "Sr", "S1": "ShADad", "S3": "ShADadf", "RSTO": "ShADadR",
    "RSTR": "ShADadr",
}  # fmt: skip
_BARE_TCP_HISTORIES = _TCP_HISTORIES | {"SF": "ShAFf", "S1": "Sh", "RSTO": "ShR"}
_MIME_TYPES = {
    "text": "text/html", "image": "image/png", "archive": "application/vnd.ms-cab-compressed",
    "program": "application/x-dosexec", "other": "application/ocsp-response",
}  # fmt: skip


def write_zeek(flows: pl.DataFrame, path: str | Path, labels: bool = False) -> None:
    """Write flows as a conn.log."""
    label: Columns = {"label": ("string", pl.col("label"))} if labels else {}
    _write(flows, Path(path), FLOWS, _ENDS | _conn_columns() | label)


def write_logs(logs: Mapping[str, pl.DataFrame], folder: Path, labels: bool = False) -> None:
    """Write flows and records, given by their kind, as a folder of logs."""
    write_zeek(logs[FLOWS], folder / "conn.log", labels)
    for name, (kind, chosen, columns) in _other_logs().items():
        if kind in logs and len(rows := logs[kind].filter(chosen)):
            _write(rows, folder / f"{name}.log", name, columns)


def _write(rows: pl.DataFrame, path: Path, name: str, columns: Columns) -> None:
    opened, closed = rows.select(first=pl.min("ts"), last=pl.max("ts")).row(0)
    header = (
        "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n"
        f"#path\t{name}\n#open\t{opened:%Y-%m-%d-%H-%M-%S}\n"
        "# Synthetic traffic, made up by Tocsin. No host or connection in it is real.\n"
    )
    names = "\t".join(["#fields", *columns])
    types = "\t".join(["#types", *(kind for kind, _ in columns.values())])
    log = rows.select(**{name: values for name, (_, values) in columns.items()})
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(f"{header}{names}\n{types}\n".encode())
        log.write_csv(
            file,
            separator="\t",
            include_header=False,
            null_value="-",
            float_precision=6,
            quote_style="never",
        )
        file.write(f"#close\t{closed:%Y-%m-%d-%H-%M-%S}\n".encode())


def _time(name: str) -> tuple[str, pl.Expr]:
    return "time", pl.col(name).dt.epoch("us") / 1e6


def _truth(values: pl.Expr) -> tuple[str, pl.Expr]:
    return "bool", values.replace_strict({True: "T", False: "F"}, default=None)


def _texts(**columns: str) -> Columns:
    """Zeek doubles each backslash."""
    doubled = (pl.col(it).str.replace_all("\\", "\\\\", literal=True) for it in columns.values())
    return {name: ("string", values) for name, values in zip(columns, doubled, strict=True)}


_ENDS: Columns = {
    "ts": _time("ts"),
    "uid": ("string", pl.col("uid")),
    "id.orig_h": ("addr", pl.col("src_ip")),
    "id.orig_p": ("port", pl.col("src_port")),
    "id.resp_h": ("addr", pl.col("dst_ip")),
    "id.resp_p": ("port", pl.col("dst_port")),
}


def _other_logs() -> dict[str, tuple[str, pl.Expr | bool, Columns]]:
    """For each log: the kind of its records, which of those it has, and its columns."""
    col = pl.col
    referrer = pl.when("referred").then(pl.format("http://{}/", "host"))
    return {
        "dns": ("dns", True, _ENDS | _texts(
            proto="proto", query="query", qtype_name="type", rcode_name="code"
        ) | {"answers": ("vector[string]", col("answers").list.join(","))}),
        "ssl": ("tls", True, _ENDS | _texts(
            server_name="server_name", next_protocol="alpn", cert_chain_fps="certificate"
        ) | {"version": ("string", col("version").str.replace(r" 1\.", "v1"))}),
        "x509": ("tls", col("certificate").is_first_distinct() & col("certificate").is_not_null(), {
            "ts": _time("ts"),
            "fingerprint": ("string", col("certificate")),
            "certificate.subject": ("string", col("subject")),
            "certificate.issuer": ("string", col("issuer")),
            "certificate.not_valid_before": _time("not_before"),
            "certificate.not_valid_after": _time("not_after"),
        }),
        "http": ("http", True, _ENDS | _texts(
            method="method", host="host", uri="target", user_agent="agent"
        ) | {
            "referrer": ("string", referrer),
            "request_body_len": ("count", col("request_size")),
            "response_body_len": ("count", col("response_size")),
            "status_code": ("count", col("status")),
            "resp_mime_types": ("vector[string]", col("body_type").replace(_MIME_TYPES)),
        }),
        "dhcp": ("dhcp", True, {"ts": _time("ts")} | _texts(
            client_addr="src_ip", server_addr="dst_ip", mac="mac", host_name="host_name"
        )),
        "dce_rpc": ("rpc", True, _ENDS | _texts(endpoint="interface", operation="operation")),
        "smb_mapping": ("smb", col("action") == "connect", _ENDS | _texts(path="share")),
        "kerberos": ("kerberos", True, _ENDS | _texts(
            request_type="request", service="service", cipher="cipher", error_msg="error"
        ) | {
            "client": ("string", col("client") + "/OFFICE.INTERNAL"),
            "success": _truth(col("success")),
        }),
    }  # fmt: skip


def _conn_columns() -> Columns:
    col = pl.col
    timed = pl.when(col("duration") > 0)  # Zeek leaves three fields unset for a lone packet
    history = (
        pl.when(col("proto") == "udp")
        .then(pl.when(col("dst_packets") > 0).then(pl.lit("Dd")).otherwise(pl.lit("D")))
        .when(col("src_payload") > 0)
        .then(col("state").replace_strict(_TCP_HISTORIES, default=None))
        .otherwise(col("state").replace_strict(_BARE_TCP_HISTORIES, default=None))
    )
    return {
        "proto": ("enum", col("proto")),
        "service": ("string", col("service")),
        "duration": ("interval", timed.then("duration")),
        "orig_bytes": ("count", timed.then("src_payload")),
        "resp_bytes": ("count", timed.then("dst_payload")),
        "conn_state": ("string", col("state")),
        "local_orig": _truth(col("src_local")),
        "local_resp": _truth(col("dst_local")),
        "missed_bytes": ("count", pl.lit(0)),
        "history": ("string", history),
        "orig_pkts": ("count", col("src_packets")),
        "orig_ip_bytes": ("count", col("src_bytes")),
        "resp_pkts": ("count", col("dst_packets")),
        "resp_ip_bytes": ("count", col("dst_bytes")),
        "tunnel_parents": ("set[string]", pl.lit(None, pl.String)),
    }
