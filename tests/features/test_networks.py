import ipaddress

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tocsin.features.networks import Addresses

groups = st.lists(st.sampled_from([0, 0, 1, 0xFFFF, 0xAB09]), min_size=8, max_size=8)
sparse = groups.map(lambda it: ipaddress.IPv6Address(":".join(f"{g:x}" for g in it)))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.ip_addresses() | sparse, min_size=1, max_size=5))
def test_addresses_parse_as_the_standard_library_has_them(addresses):
    parsed = Addresses(pl.Series([str(it) for it in addresses]))
    numbers = [
        int(high) << 64 | int(low) for high, low in zip(parsed.high, parsed.low, strict=True)
    ]
    assert numbers == [int(it) | (0xFFFF << 32 if it.version == 4 else 0) for it in addresses]


def test_an_ipv6_address_may_end_in_dotted_form():
    dotted, plain = Addresses(pl.Series(["::ffff:1.2.3.4", "1.2.3.4"])).keys()
    assert dotted == plain


def test_membership_respects_version_and_prefix():
    column = pl.Series(["10.1.2.3", "10.2.0.0", "::a01:203", "2001:db8::5", "2001:db9::5"])
    inside = Addresses(column).within(["10.1.0.0/16", "2001:db8::/32"])
    assert inside.tolist() == [True, False, False, True, False]
