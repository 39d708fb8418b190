"""What the office's connections show in their headers: DNS, TLS, HTTP, DHCP and RPC."""

import hashlib
import zlib
from datetime import timedelta

import numpy as np
import polars as pl

from tocsin.demo._machines import look_up
from tocsin.demo._office import Office
from tocsin.demo._traffic import START, Traffic
from tocsin.demo._windows import calls
from tocsin.flows.records import ENDS, FLOWS

DOMAIN = "office.internal"
_WEB = (80, 443)
_LOOK_UP_LEAD = 30_000  # microseconds before its connection
_CDN_SHARE, _NAMES_AT_A_CDN = 4, 8  # one address in so many serves so many sites
_POPULAR_SITES = (
    "google.com", "wikipedia.org", "linkedin.com", "youtube.com", "bbc.co.uk", "amazon.com",
    "stackoverflow.com", "office.com", "gstatic.com", "doubleclick.net", "cloudflare.com",
    "atlassian.net", "salesforce.com", "nytimes.com", "reddit.com", "akamaihd.net", "bing.com",
    "googletagmanager.com", "facebook.com", "zoom.us",
)  # fmt: skip
_WORDS = (
    "north", "blue", "quick", "garden", "city", "harbour", "paper", "cloud", "daily", "market",
    "travel", "stone", "river", "office", "bright", "home", "news", "forum", "craft", "auto",
    "green", "metro", "studio", "field", "trade", "wire", "shop", "guide", "press", "lab",
)  # fmt: skip
_HOSTS, _SUFFIXES = ("www", "www", "static", "api", "cdn"), ("com", "com", "org", "net", "co.uk")
_BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/133.0 Safari/537.36"
_AGENTS = {  # with the path and the type of body that each fetches
    "ocsp.digicert.com": ("Microsoft-CryptoAPI/10.0", "/MFEwTzBNMEswSTAJBgUrDgMCGgUA", "other"),
    "www.msftconnecttest.com": ("Microsoft NCSI", "/connecttest.txt", "text"),
    "download.windowsupdate.com": (
        "Microsoft-Delivery-Optimization/10.1",
        "/d/update.cab",
        "archive",
    ),
    "feed.skyglance.org": ("SkyGlance/2.4", "/v1/forecast?city=1042", "text"),
}


def add_headers(net: Traffic, office: Office) -> dict[str, pl.DataFrame]:
    """The flows, with a look-up before each name's first use, and their records by kind."""
    net.names |= {net.addresses[it]: f"srv-{it:02}.{DOMAIN}" for it in office.servers}
    firsts = _named(net.flows(), net, office).drop_nulls("name").filter(~pl.col("relayed"))
    firsts = firsts.sort("ts").unique(["name", "dst_ip", pl.col("ts").dt.date()], keep="first")
    firsts = firsts.sort("ts", "uid").filter(pl.col("src_ip") != net.addresses[office.resolver])
    numbers = {address: number for number, address in reversed(list(enumerate(net.addresses)))}
    times = (firsts["ts"] - START).dt.total_microseconds().to_numpy() / 1e6
    look_up(net, office, times + 5e-7, firsts["src_ip"].replace_strict(numbers).to_numpy())
    flows = net.flows()
    named = _named(flows, net, office)
    talks = named.filter(pl.col("src_payload") > 0, pl.col("dst_payload") > 0)
    return {
        FLOWS: flows,
        "dns": _dns(named, net, office),
        "tls": _tls(talks),
        "http": _http(talks),
        "dhcp": _dhcp(talks),
        "rpc": calls(talks),
    }


def _luck(text: str) -> int:
    return zlib.crc32(text.encode())


def _site(address: str, rank: int, tenant: int) -> str:
    luck = _luck(f"{address} {tenant}")
    first, second, host, suffix = (luck >> 8 * at & 255 for at in range(4))
    domain = f"{_WORDS[first % 30]}{_WORDS[second % 30]}.{_SUFFIXES[suffix % 5]}"
    if rank < 10 * len(_POPULAR_SITES):
        domain = _POPULAR_SITES[(rank + tenant) % len(_POPULAR_SITES)]
    return f"{_HOSTS[host % 5]}.{domain}"


def _named(flows: pl.DataFrame, net: Traffic, office: Office) -> pl.DataFrame:
    """Give each flow its `name`, and say if a person is `browsing`, or a proxy has `relayed` it."""
    own = pl.col("dst_ip").replace_strict(net.names, default=None)
    own = pl.when("src_local", ~pl.col("dst_port").is_in([53, 67]), pl.col("proto") != "icmp").then(
        own
    )
    browsing = pl.col("dst_port").is_in(_WEB) & pl.col("src_local") & ~pl.col("dst_local")
    browsing &= own.is_null() & pl.col("label").eq_missing("benign")
    flows = flows.with_columns(name=own, browsing=browsing, relayed=pl.col("dst_port") == 3128)
    visits = flows.with_row_index().filter("browsing")
    ranks = {
        it: rank
        for rank, it in enumerate(
            visits["dst_ip"].value_counts().sort("count", "dst_ip", descending=True)["dst_ip"]
        )
    }
    tenants = (visits["src_port"] % _NAMES_AT_A_CDN).to_list()
    names = [
        _site(address, ranks[address], tenant * (_luck(address) % _CDN_SHARE == 0))
        for address, tenant in zip(visits["dst_ip"], tenants, strict=True)
    ]
    flows = flows.with_columns(flows["name"].scatter(visits["index"], names))
    fetched = flows.filter("browsing", src_ip=net.addresses[office.proxy]).unique(
        "ts", keep="first"
    )
    asked = pl.col("ts").replace_strict(fetched["ts"], fetched["name"], default=None)
    return flows.with_columns(name=pl.when("relayed").then(asked).otherwise("name"))


def _dns(flows: pl.DataFrame, net: Traffic, office: Office) -> pl.DataFrame:
    """Those that lead nowhere are for a local name or a file's reputation, or are probes."""
    resolver = net.addresses[office.resolver]
    led_to = flows.drop_nulls("name").filter(~pl.col("relayed")).sort("ts", "uid")
    led_to = led_to.select("src_ip", "name", address="dst_ip", then="ts")
    queries = (
        flows.filter(dst_ip=resolver, dst_port=53, proto="udp")
        .select(*ENDS, "label")
        .sort("ts", "uid")
    )
    due = pl.col("ts") + pl.duration(microseconds=_LOOK_UP_LEAD)
    queries = queries.with_columns(then=due).join_asof(
        led_to, on="then", by="src_ip", strategy="nearest", tolerance="2us", check_sortedness=False
    )
    idle = [
        _idle_query(*it) for it in queries.filter(pl.col("name").is_null())["uid", "label"].rows()
    ]
    others = pl.DataFrame(idle, ["query", "code", "address"], orient="row")
    at = np.flatnonzero(queries["name"].is_null())
    return queries.select(
        *ENDS,
        query=queries["name"].scatter(at, others["query"]),
        type=pl.lit("A"),
        code=pl.repeat("NOERROR", len(queries), eager=True).scatter(at, others["code"]),
        address=queries["address"].scatter(at, others["address"]),
    ).select(
        pl.exclude("address"),
        answers=pl.when(pl.col("address").is_not_null()).then(pl.concat_list("address")),
    )


def _idle_query(uid: str, label: str) -> tuple[str, str, str | None]:
    luck = _luck(uid)
    if label == "c2":
        return f"{hashlib.sha224(uid.encode()).hexdigest()}.relay.example", "NOERROR", "192.0.2.7"
    if luck % 4 == 0:
        return f"{hashlib.md5(uid.encode()).hexdigest()}.avqs.mcafee.com", "NOERROR", "127.129.0.8"
    if luck % 16 == 1:
        letters = "".join(it for it in uid[1:].lower() if it.isalpha())[: 7 + luck % 8]
        return f"{letters}.{DOMAIN}", "NXDOMAIN", None
    return f"{('wpad', 'isatap', 'autodiscover')[luck % 3]}.{DOMAIN}", "NXDOMAIN", None


def _tls(talks: pl.DataFrame) -> pl.DataFrame:
    name = pl.col("name")
    rows = talks.filter(pl.col("service").is_in(["ssl", "quic"]) | pl.col("relayed"), "src_local")
    older = {
        it: hashlib.sha256(it.encode()).hexdigest()
        for it in rows["name"].drop_nulls().unique()
        if _luck(it) % 3 == 0
    }
    certificate = pl.when(pl.col("proto") == "tcp").then(
        name.replace_strict(older, default=None, return_dtype=pl.String)
    )
    shown = pl.when(certificate.is_not_null())
    authority = pl.when(name.str.ends_with(DOMAIN)).then("CN=" + name)
    return rows.select(
        *ENDS,
        server_name=name,
        version=shown.then(pl.lit("TLS 1.2")).otherwise(pl.lit("TLS 1.3")),
        alpn=shown.then(pl.when("browsing").then(pl.lit("h2"))),
        certificate=certificate,
        subject=shown.then("CN=" + name),
        issuer=shown.then(authority.otherwise(pl.lit("CN=R11,O=Let's Encrypt,C=US"))),
        not_before=shown.then(pl.lit(START - timedelta(40))),
        not_after=shown.then(pl.lit(START + timedelta(50))),
    )


def _http(talks: pl.DataFrame) -> pl.DataFrame:
    name, relayed = pl.col("name"), pl.col("relayed")
    rows = talks.filter((pl.col("dst_port") == 80) | relayed, name.is_not_null())
    agent, target, body = (
        name.replace_strict({key: it[at] for key, it in _AGENTS.items()}, default=usual)
        for at, usual in enumerate(
            (pl.lit(_BROWSER), pl.format("/page/{}.html", "src_port"), pl.lit("text"))
        )
    )
    return rows.select(
        *ENDS,
        method=pl.when(relayed).then(pl.lit("CONNECT")).otherwise(pl.lit("GET")),
        host=name,
        target=pl.when(relayed).then(name + ":443").otherwise(target),
        agent=agent,
        referred=pl.col("browsing") & (pl.col("src_port") % 5 > 0),
        status=200,
        request_size=0,
        response_size=(pl.col("dst_payload") - 150).clip(8) * ~relayed,
        body_type=pl.when(~relayed).then(body),
    )


def _dhcp(talks: pl.DataFrame) -> pl.DataFrame:
    octets = pl.col("src_ip").str.split(".").list.tail(2).list.eval(pl.element().str.zfill(3))
    number = octets.list.join("")
    return talks.filter(dst_port=67).select(
        *ENDS,
        mac="02:00:00:" + number.str.replace(r"(..)(..)(..)", "$1:$2:$3"),
        host_name="pc-" + number.str.strip_chars_start("0"),
    )
