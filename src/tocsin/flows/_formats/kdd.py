"""KDD Cup 99 and NSL-KDD, which come without a header."""

from tocsin.flows._formats.base import TableFormat

_FEATURES = [
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land",
    "wrong_fragment", "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised",
    "root_shell", "su_attempted", "num_root", "num_file_creations", "num_shells",
    "num_access_files", "num_outbound_cmds", "is_host_login", "is_guest_login", "count",
    "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate",
    "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate", "dst_host_count",
    "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate",
    "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate",
    "dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate",
]  # fmt: skip


def _headerless(cells: list[str]) -> list[str] | None:
    names = [*_FEATURES, "label", "difficulty"]
    if len(_FEATURES) <= len(cells) <= len(names) and cells[1].lower() in ("tcp", "udp", "icmp"):
        return names[: len(cells)]
    return None


KDD = TableFormat(
    name="KDD",
    marks=("protocol_type", "dst_host_srv_count"),
    rename=lambda name: name,
    identifiers=frozenset({"difficulty", "difficulty_level", "level", "last_flag", "success_pred"}),
    letter_case={"protocol_type": str.lower, "flag": str.upper},
    headerless=_headerless,
)
