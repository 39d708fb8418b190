"""Zeek's logs of protocol headers. Their columns for passwords, cookies and the like go unread."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from tocsin.flows._dns_numbers import code_name, type_name
from tocsin.flows._formats.base import Column, Converter, RecordFormat, either, number, text
from tocsin.flows._formats.zeek import ZEEK
from tocsin.flows._values import mapped, truths
from tocsin.flows.names import IS_ADDRESS
from tocsin.flows.records import FLOWS

_ENDS = {it: ZEEK.columns[it] for it in ("ts", "uid", "src_ip", "src_port", "dst_ip", "dst_port")}
_NETBIOS = 137
_WITH_NAMES = ("A", "AAAA", "CNAME", "PTR", "NS", "MX", "SRV", "HTTPS", "ANY")
_BODY_TYPES = {
    "program": r"dosexec|executable|mach-o|sharedlib|msdownload",
    "archive": r"zip|x-7z|x-rar|cab-compressed|x-xz|debian-package|x-tar|java-archive",
    "document": r"msword|pdf|rtf|officedocument|ms-excel|ms-powerpoint",
    "image": r"^image/",
    "text": r"^text/|json|xml|javascript",
}


def log_name(path: str) -> str:
    """RITA's `open_` logs, Corelight's `_red` ones and `conn_long` have the usual columns."""
    name = path.lower().removeprefix("open_").removesuffix("_red")
    return FLOWS if name.startswith(FLOWS) else name


def _items(column: str) -> pl.Expr:
    """A vector, which is `a,b` in text and `["a", "b"]` in JSON."""
    return (
        pl.col(column).str.replace_all(r'^\[|\]$|"', "").str.replace_all(", ", ",").str.split(",")
    )


def _first(column: str) -> pl.Expr:
    first = pl.col(column).str.splitn(",", 2).struct[0].str.strip_chars('[]"')
    return pl.when(first != "(empty)").then(first).alias(column)


def _unescaped(column: str) -> pl.Expr:
    """Text logs double each backslash, and so begin a share with four."""
    return pl.col(column).str.replace_all(r"\\\\", "\\").str.replace(r"^\\([^\\x])", r"\\$1")


def _dns(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("dst_port").ne_missing(_NETBIOS)).drop_nulls("query")
    rows = rows.with_columns(
        type=mapped(rows["qtype"].cast(pl.UInt16, strict=False), type_name).fill_null(rows["type"]),
        code=mapped(rows["rcode"].cast(pl.UInt16, strict=False), code_name).fill_null(rows["code"]),
    )
    answers = pl.col("answers").str.strip_chars().str.to_lowercase()
    answers = pl.when(pl.col("type").is_in(_WITH_NAMES) | pl.col("type").is_null()).then(answers)
    rows = rows.with_columns(answers)
    # Zeek writes other answers in words, such as `TXT 5 hello`, which may hold commas.
    if rows["answers"].str.contains(r'[ "<(\[]').any():
        plain = pl.col("answers").str.replace(r'(^|,|")(txt|spf) \d+ .*', "")
        rows = rows.with_columns(plain).with_columns(
            _items("answers").list.filter(pl.element().str.contains(rf"^[\w.-]+$|{IS_ADDRESS}"))
        )
        return rows.with_columns(pl.when(pl.col("answers").list.len() > 0).then("answers"))
    return rows.with_columns(pl.col("answers").str.split(","))


def _ssl(rows: pl.DataFrame) -> pl.DataFrame:
    version = mapped(rows["version"], partial(re.sub, r"^(\w+)v(\d)(\d?)$", _version))
    return _x509(rows).with_columns(version, certificate=_first("certificate"))


def _version(found: re.Match[str]) -> str:
    return f"{found[1]} {found[2]}.{found[3] or 0}"


def _x509(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("subject", "issuer").str.replace_all(r"\\+,", ","))


def _http(rows: pl.DataFrame) -> pl.DataFrame:
    def body_type(mime: str) -> str:
        return next((it for it, sign in _BODY_TYPES.items() if re.search(sign, mime)), "other")

    mime = rows.select(_first("body_type")).to_series()
    asked = pl.col("method").is_not_null()
    return rows.with_columns(
        mapped(mime, body_type),
        pl.when(asked).then("request_size"),
        pl.when(pl.col("status").is_not_null()).then("response_size"),
        referred=pl.when(asked).then(pl.col("referrer").is_not_null()),
    )


def _dhcp(rows: pl.DataFrame) -> pl.DataFrame:
    address = pl.coalesce("assigned", "client", "requested")
    return rows.with_columns(src_ip=address, src_port=68, dst_port=67, proto=pl.lit("udp"))


def _rpc(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        pl.col("interface", "operation").str.strip_prefix("unknown-"),
        # Over TCP it is the port's number.
        pipe=pl.col("pipe").str.extract(r"([^\\]*[^\\\d][^\\]*)$"),
    )


def _kerberos(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("request").is_in(["AS", "TGS"]) | pl.col("error").is_not_null())
    client = pl.col("client").str.replace(r"/[^/]*$", "")  # Zeek adds the realm
    return rows.with_columns(client, truths(rows["success"]))


def _shares(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(_unescaped("share"), action=pl.lit("connect"))


def _files(rows: pl.DataFrame) -> pl.DataFrame:
    action = pl.col("action").str.extract(r"_(OPEN|WRITE)$").str.to_lowercase()
    return rows.with_columns(_unescaped("share"), _unescaped("file"), action).drop_nulls("action")


def _logins(method: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(truths(rows["success"]), method=pl.lit(method))


def _ssh(rows: pl.DataFrame) -> pl.DataFrame:
    return _logins("ssh", rows.drop_nulls("success"))


def _ftp(rows: pl.DataFrame) -> pl.DataFrame:
    """By default Zeek logs only the commands that follow a login, and so show that it worked."""
    login = pl.col("command").is_in(["PASS", "USER"])
    success = pl.when(login).then(pl.col("reply") == 230).otherwise(pl.col("reply") != 530)
    rows = rows.filter(~login | (pl.col("reply") // 100 != 3)).with_columns(success=success)
    kept = rows.filter(login | pl.col("uid").is_first_distinct() & pl.col("success"))
    return kept.with_columns(method=pl.lit("ftp"))


def _binds(rows: pl.DataFrame) -> pl.DataFrame:
    ended = ~pl.col("result").str.contains("(?i)in.progress")
    rows = rows.filter(pl.col("opcode").str.contains(r"(?i)\bbind"), ended)
    success = pl.col("result").str.contains("(?i)success")
    return rows.with_columns(method=pl.lit("ldap"), success=success)


def _log(
    kind: str,
    convert: Callable[[pl.DataFrame], pl.DataFrame],
    *,
    ends: bool = True,
    **columns: Column | str,
) -> tuple[RecordFormat]:
    def converted(rows: pl.DataFrame) -> pl.DataFrame:
        usual = pl.lit("tcp" if ends else None, pl.String)
        return convert(rows if "proto" in rows else rows.with_columns(proto=usual))

    declared = {key: text(it) if isinstance(it, str) else it for key, it in columns.items()}
    return (RecordFormat(kind, _ENDS | declared, partial(Converter, converted), ends),)


ZEEK_LOGS: dict[str, tuple[RecordFormat, ...]] = {
    "dns": _log(
        "dns", _dns, proto="proto", query="query", qtype=number("qtype"), type="qtype_name",
        rcode=number("rcode"), code="rcode_name", answers="answers",
    ),
    "ssl": _log(
        "tls", _ssl, server_name="server_name", version="version", alpn="next_protocol", ja4="ja4",
        subject="subject", issuer="issuer", certificate=text("cert_chain_fps", "cert_chain_fuids"),
    ),
    "x509": _log(
        "x509", _x509, ends=False, certificate=text("fingerprint", "id"),
        subject="certificate.subject", issuer="certificate.issuer",
        not_before=either("certificate.not_valid_before"),
        not_after=either("certificate.not_valid_after"),
    ),
    "http": _log(
        "http", _http, method="method", host="host", target="uri", referrer="referrer",
        agent="user_agent", status=number("status_code"), body_type="resp_mime_types",
        request_size=number("request_body_len"), response_size=number("response_body_len"),
    ),
    "dhcp": _log(
        "dhcp", _dhcp, ends=False, mac="mac", host_name="host_name", client="client_addr",
        assigned=text("assigned_addr", "assigned_ip"), requested="requested_addr",
        dst_ip=text("server_addr", "id.resp_h"),
    ),
    "dce_rpc": _log("rpc", _rpc, interface="endpoint", operation="operation", pipe="named_pipe"),
    "kerberos": _log(
        "kerberos", _kerberos, request="request_type", client="client", service="service",
        cipher="cipher", error="error_msg", success="success",
    ),
    "smb_mapping": _log("smb", _shares, share="path"),
    "smb_files": _log("smb", _files, action="action", share="path", file="name"),
    "ntlm": _log("auth", partial(_logins, "ntlm"), account="username", success="success"),
    "ssh": _log("auth", _ssh, success="auth_success"),
    "ftp": _log("auth", _ftp, account="user", command="command", reply=number("reply_code")),
    "ldap": _log("auth", _binds, account="object", opcode="opcode", result="result"),
    "ldap_search": _log("ldap", lambda rows: rows, base="base_object", filter="filter"),
}  # fmt: skip
ZEEK_LOG_NAMES = (FLOWS, *ZEEK_LOGS)

# In JSON, the first of these keys that a record has tells its log.
ZEEK_MARKS = {
    key: log
    for log, keys in {
        "dns": "query qtype_name rejected",
        "ssl": "server_name established",
        "x509": "certificate.subject certificate_subject",
        "http": "user_agent request_body_len status_code",
        "dhcp": "mac",
        "dce_rpc": "endpoint",
        "kerberos": "request_type",
        "smb_mapping": "share_type",
        "smb_files": "action",
        "ntlm": "username server_nb_computer_name",
        "ssh": "auth_attempts",
        "ftp": "reply_code",
        "ldap": "opcode",
        "ldap_search": "deref_aliases base_object",
        "other": "request_from call_id helo client_initial_dcid",
    }.items()
    for key in keys.split()
}
