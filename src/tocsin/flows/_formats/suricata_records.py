"""The events of Suricata's EVE that hold protocol headers, and its alerts. Payloads go unread."""

from collections.abc import Callable
from functools import partial

import polars as pl

from tocsin.flows._exchanges import Exchanges
from tocsin.flows._formats.base import Column, Converter, RecordFormat, either, number, text
from tocsin.flows._formats.suricata import SURICATA
from tocsin.flows._rpc_names import interface_name, operation_name
from tocsin.flows._values import canonical_addresses, mapped
from tocsin.flows.names import IS_ADDRESS

_ENDS = {"ts": either("timestamp")} | {
    it: SURICATA.columns[it] for it in ("uid", "src_ip", "src_port", "dst_ip", "dst_port", "proto")
}
_WITH_NAMES = r'"rrtype": ?"(?:A|AAAA|CNAME|PTR|NS|MX)",[^{}]*?"rdata": ?"[^"]*'
_MOST_REMEMBERED = 100_000  # connections' shares and interfaces


def _member(column: str, key: str) -> pl.Expr:
    """The first text or number under a key, in an object or an array that was read as text."""
    return pl.col(column).str.extract(rf'"{key}": ?"?((?:[^",}}\\]|\\.)*)')


def _from_client(rows: pl.DataFrame, turned: pl.Expr) -> pl.DataFrame:
    """Some events are logged in the direction of their packet, and some in that of their flow."""
    ends = (("src_ip", "dst_ip"), ("src_port", "dst_port"))
    return rows.with_columns(
        pl.when(turned).then(other).otherwise(own).alias(own)
        for pair in ends
        for own, other in (pair, pair[::-1])
    )


def _to_port(rows: pl.DataFrame, port: int) -> pl.DataFrame:
    return _from_client(rows, (pl.col("src_port") == port) & (pl.col("dst_port") != port))


class _Paired(Converter):
    """A request and its reply are an event each. Events get `is_reply` and a `key` to pair by."""

    def __init__(self, convert: Callable[[pl.DataFrame], pl.DataFrame], *answered: str) -> None:
        super().__init__(convert)
        self._exchanges, self._answered = Exchanges(), answered

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = super().__call__(rows).with_columns(time=pl.col("ts").dt.epoch("us"))
        return self._joined(*self._exchanges.pair(rows))

    def finish(self) -> pl.DataFrame:
        return self._joined(*self._exchanges.pair(None, over=True))

    def _joined(self, first: pl.DataFrame, reply: pl.DataFrame) -> pl.DataFrame:
        if first.is_empty():
            return first
        return first.with_columns(reply[it].fill_null(first[it]) for it in self._answered)


def _dns(rows: pl.DataFrame) -> pl.DataFrame:
    """Version 2 has the question beside the answers, and version 3 in an array."""
    is_reply = pl.col("step").is_in(["answer", "response"]).fill_null(False)
    listed = pl.col("answers").str.extract_all(_WITH_NAMES)
    listed = listed.list.eval(pl.element().str.extract(r'([^"]*)$'))
    grouped = pl.col("grouped").str.extract_all(r'"(?:A|AAAA|CNAME)": ?\[[^\]]*').list.join("")
    grouped = grouped.str.extract_all(r"[\w-]+[.:][\w.:-]+")
    rows = _to_port(rows, 53).with_columns(
        is_reply=is_reply,
        query=pl.coalesce("query", _member("queries", "rrname")),
        type=pl.coalesce("type", _member("queries", "rrtype")).str.to_uppercase(),
        code=pl.when(is_reply).then("code"),
        answers=pl.coalesce(listed, grouped),
    )
    answers = rows["answers"].explode().drop_nulls().unique()
    spelt_out = answers.filter(answers.str.contains(IS_ADDRESS))  # IPv6 has all its zeros
    canonical = pl.element().replace(spelt_out, canonical_addresses(spelt_out)).str.to_lowercase()
    return rows.drop_nulls("query").with_columns(
        pl.when(pl.col("answers").list.len() > 0).then(pl.col("answers").list.eval(canonical)),
        key=pl.struct("uid", "id", "query").hash(),
    )


def _tls(rows: pl.DataFrame) -> pl.DataFrame:
    def last_first(name: str) -> str:
        return ",".join(reversed(name.split(", ")))

    alpn = pl.coalesce(pl.col(it).str.extract(r'"([^"]+)"') for it in ("chosen", "offered"))
    return rows.with_columns(
        *(mapped(rows[it], last_first) for it in ("subject", "issuer")),
        pl.col("version").replace({"TLSv1": "TLS 1.0", "SSLv3": "SSL 3.0", "UNDETERMINED": None}),
        pl.col("certificate").str.replace_all(":", ""),
        alpn=alpn,
    )


def _quic(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.any_horizontal(pl.col("server_name", "ja4").is_not_null()))
    return _to_port(rows, 443).with_columns(version=pl.lit("TLS 1.3"))


def _http(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(referred=pl.col("referrer").is_not_null())


def _kerberos(rows: pl.DataFrame) -> pl.DataFrame:
    step = pl.col("step")
    return _to_port(rows, 88).with_columns(
        pl.col("client", "service").replace("<empty>", None),
        request=pl.coalesce("failed", step).str.extract(r"_(AS|TGS)_"),
        success=pl.when(~step.str.ends_with("_REQ")).then(step != "KRB_ERROR"),
        is_reply=~step.str.ends_with("_REQ").fill_null(True),
        key=pl.col("uid").hash(),
    )


class _Remembering(Converter):
    """Fills `known` in from the last event with the same `key` that had it."""

    def __init__(
        self,
        convert: Callable[[pl.DataFrame], pl.DataFrame],
        then: Callable[[pl.DataFrame], pl.DataFrame],
    ) -> None:
        super().__init__(convert)
        self._then, self._known = then, pl.DataFrame(schema={"key": pl.UInt64, "known": pl.String})

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = super().__call__(rows)
        both = pl.concat([self._known, rows.select(self._known.columns)])
        latest = both.drop_nulls().unique("key", keep="last", maintain_order=True)
        self._known = latest.tail(_MOST_REMEMBERED)
        filled = both.select(pl.col("known").forward_fill().over("key")).tail(len(rows))
        return self._then(rows.with_columns(filled))


def _binds(rows: pl.DataFrame) -> pl.DataFrame:
    """Events have no context id, so a call is taken to be on the last interface that was bound."""
    rows = rows.drop_nulls("call")
    return rows.with_columns(key=pl.col("uid").hash(), known=_member("call", "uuid"))


def _calls(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(
        interface=mapped(rows["known"], interface_name),
        number=_member("call", "opnum").cast(pl.Int64, strict=False),
    ).drop_nulls("number")
    named = [operation_name(*it) for it in rows.select("interface", "number").iter_rows()]
    return rows.with_columns(operation=pl.Series(named, dtype=pl.String))


def _trees(rows: pl.DataFrame) -> pl.DataFrame:
    key = pl.struct("uid", "tree").hash()
    return rows.with_columns(key=key, known=pl.coalesce("share", "pipe").replace("", None))


def _files(rows: pl.DataFrame) -> pl.DataFrame:
    actions = {
        "TREE_CONNECT": "connect",
        "CREATE": "open",
        "WRITE": "write",
        "TRANS2_SEC": "continue",
    }
    action = pl.col("command").str.extract(f"({'|'.join(actions)})").replace(actions)
    rows = rows.with_columns(
        action=action,
        share="known",
        success=pl.col("status") == "STATUS_SUCCESS",
        version=pl.col("command").str.extract(r"^SMB(\d)"),
    )
    return rows.filter(
        pl.col("action").is_in(["connect", "continue"])
        | pl.col("file").is_not_null() & action.is_not_null()
    )


def _ntlm(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("ntlm").is_not_null(), ~pl.col("status").str.contains("MORE_PROC"))
    success = pl.col("status") == "STATUS_SUCCESS"
    return rows.with_columns(
        method=pl.lit("ntlm"), account=_member("ntlm", "user"), success=success
    )


def _ftp_users(rows: pl.DataFrame) -> pl.DataFrame:
    user = pl.when(pl.col("command") == "USER").then("argument")
    return rows.with_columns(key=pl.col("uid").hash(), known=user)


def _ftp(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(command="PASS").drop_nulls("reply")
    success = pl.col("reply").str.contains('"2')
    return rows.with_columns(method=pl.lit("ftp"), account="known", success=success)


def _searches(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("request").str.contains('"search_request": ?\\{'))
    return rows.with_columns(base=pl.col("request").str.extract(r'"base_object": ?"([^"]*)'))


def _ldap_binds(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(result=_member("responses", "result_code")).filter(
        pl.col("request").str.contains('"bind_request": ?\\{'),
        pl.col("result") != "sasl_bind_in_progress",
    )
    account = pl.col("request").str.extract(r'"name": ?"([^"]*)')
    success = pl.col("result") == "success"
    return rows.with_columns(method=pl.lit("ldap"), account=account, success=success)


def _dhcp(rows: pl.DataFrame) -> pl.DataFrame:
    given = (pl.col(it).replace("0.0.0.0", None) for it in ("assigned", "client", "requested"))
    rows = _to_port(rows.filter(pl.col("step").is_in(["ack", "request", "inform"])), 67)
    return rows.with_columns(src_ip=pl.coalesce(given))


def _alerts(rows: pl.DataFrame) -> pl.DataFrame:
    return _from_client(rows, pl.col("direction") == "to_client")


def _events(
    kind: str,
    converter: Callable[[], Converter],
    within: str = "",
    ends: dict[str, Column] = _ENDS,
    **columns: Column | str,
) -> RecordFormat:
    """A column that is given by name is text `within` the event's own object."""
    own = {
        key: text(f"{within}.{it}") if isinstance(it, str) else it for key, it in columns.items()
    }
    return RecordFormat(kind, ends | own, converter)


def _plain(convert: Callable[[pl.DataFrame], pl.DataFrame]) -> Callable[[], Converter]:
    return partial(Converter, convert)


_CALLS = partial(_Remembering, _binds, _calls)
_DNS = {
    "step": "type", "id": "id", "query": "rrname", "type": "rrtype", "code": "rcode",
    "queries": "queries", "answers": "answers", "grouped": "grouped",
}  # fmt: skip
_ARP_ENDS = {"ts": _ENDS["ts"], "src_ip": text("arp.src_ip"), "dst_ip": text("arp.dest_ip")}

EVE_EVENTS: dict[str, tuple[RecordFormat, ...]] = {
    "dns": (_events("dns", partial(_Paired, _dns, "code", "answers"), "dns", _ENDS, **_DNS),),
    "tls": (
        _events(
            "tls", _plain(_tls), "tls", server_name="sni", version="version", ja4="ja4",
            chosen="server_alpns", offered="client_alpns", certificate="fingerprint",
            subject="subject", issuer="issuerdn", not_before=either("tls.notbefore"),
            not_after=either("tls.notafter"),
        ),
    ),
    "quic": (_events("tls", _plain(_quic), "quic", server_name="sni", ja4="ja4"),),
    "http": (
        _events(
            "http", _plain(_http), "http", method="http_method", host="hostname", target="url",
            agent="http_user_agent", referrer="http_refer", status=number("http.status"),
            response_size=number("http.length"),
        ),
    ),
    "krb5": (
        _events(
            "kerberos", partial(_Paired, _kerberos, "client", "cipher", "error", "success"), "krb5",
            step="msg_type", failed="failed_request", client="cname", service="sname",
            cipher="ticket_encryption", error="error_code",
        ),
    ),
    "dcerpc": (_events("rpc", _CALLS, call=text("dcerpc")),),
    "smb": (
        _events(
            "smb", partial(_Remembering, _trees, _files), "smb", command="command", status="status",
            tree="tree_id", share="share", pipe="named_pipe", file="filename",
        ),
        _events("rpc", _CALLS, "smb", call="dcerpc"),
        _events("auth", _plain(_ntlm), "smb", ntlm="ntlmssp", status="status"),
    ),
    "ftp": (
        _events(
            "auth", partial(_Remembering, _ftp_users, _ftp), "ftp", command="command",
            argument="command_data", reply="completion_code",
        ),
    ),
    "ldap": (
        _events("ldap", _plain(_searches), "ldap", request="request"),
        _events("auth", _plain(_ldap_binds), "ldap", request="request", responses="responses"),
    ),
    "dhcp": (
        _events(
            "dhcp", _plain(_dhcp), "dhcp", step="dhcp_type", mac="client_mac", host_name="hostname",
            assigned="assigned_ip", client="client_ip", requested="requested_ip",
        ),
    ),
    "arp": (
        _events(
            "arp", _plain(lambda rows: rows.with_columns(proto=pl.lit("arp"))), "arp", _ARP_ENDS,
            operation="opcode", mac="src_mac",
        ),
    ),
    "alert": (
        _events(
            "alert", _plain(_alerts), "alert", signature="signature", category="category",
            signature_id=number("alert.signature_id"), severity=number("alert.severity"),
            direction=text("direction"),
        ),
    ),
}  # fmt: skip
