"""UNSW-NB15: the training and test files, and the four full files that have no header."""

from tocsin.flows._formats.base import TableFormat
from tocsin.flows._values import canonical_address

_FULL_FILES = [
    "srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes", "sttl",
    "dttl", "sloss", "dloss", "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin",
    "stcpb", "dtcpb", "smeansz", "dmeansz", "trans_depth", "res_bdy_len", "sjit", "djit", "stime",
    "ltime", "sintpkt", "dintpkt", "tcprtt", "synack", "ackdat", "is_sm_ips_ports",
    "ct_state_ttl", "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd", "ct_srv_src", "ct_srv_dst",
    "ct_dst_ltm", "ct_src_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm",
    "attack_cat", "label",
]  # fmt: skip
_AS_IN_TRAINING_FILE = {
    "smeansz": "smean",
    "dmeansz": "dmean",
    "res_bdy_len": "response_body_len",
    "sintpkt": "sinpkt",
    "dintpkt": "dinpkt",
}


def _headerless(cells: list[str]) -> list[str] | None:
    fits = len(cells) == len(_FULL_FILES) and canonical_address(cells[0])
    return _FULL_FILES if fits and canonical_address(cells[2]) else None


UNSW = TableFormat(
    name="UNSW-NB15",
    marks=("ct_state_ttl", "sttl"),
    rename=lambda name: _AS_IN_TRAINING_FILE.get(name, name),
    letter_case={"proto": str.lower, "service": str.lower, "state": str.upper},
    headerless=_headerless,
    empty_label={"attack_cat": "Normal"},
)
