"""The five classes of KDD Cup 99 and NSL-KDD, and the contest's cost of a mistake."""

from collections.abc import Iterable, Mapping

import numpy as np

from tocsin.errors import InputError

CLASSES = ("normal", "probe", "dos", "u2r", "r2l")

_TYPES = {
    "normal": "normal",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
}

#: Each attack type's class, as the KDD Cup was scored.
FAMILIES = {kind: family for family, kinds in _TYPES.items() for kind in kinds.split()}

#: The CIRAFID paper's variant, which gives KDDTest+ 67 U2R and 2,887 R2L rows.
CIRAFID_FAMILIES = FAMILIES | {"httptunnel": "r2l"}

#: The cost of predicting the column's class for a row of the row's class, in the order of CLASSES.
COST = np.array(
    [[0, 1, 2, 2, 2], [1, 0, 2, 2, 2], [2, 1, 0, 2, 2], [3, 2, 2, 0, 2], [4, 2, 2, 2, 0]]
)


def to_families(labels: Iterable[str], families: Mapping[str, str] = FAMILIES) -> np.ndarray:
    """Each label's class. A label is an attack type or a class, with or without the final dot."""
    known = {name: name for name in CLASSES} | dict(families)
    names, positions = np.unique(np.array(list(labels), str), return_inverse=True)
    try:
        return np.array([known[name.rstrip(".").lower()] for name in names], str)[positions]
    except KeyError as error:
        raise InputError(f"{error.args[0]}: not a KDD attack type") from None
