"""Which address a host has, and what it calls itself (RFC 2131 and 2132)."""

from tocsin.flows.capture._layout import IPV4_PREFIX
from tocsin.flows.capture.protocols.conversation import Conversation, Message, text

_OPTIONS, _COOKIE = 240, b"\x63\x82\x53\x63"
_PAD, _HOST_NAME, _REQUESTED, _TYPE, _END = 0, 12, 50, 53, 255
_REQUEST, _ACK, _INFORM = b"\3", b"\5", b"\x08"


class Dhcp(Conversation):
    """A request and its acknowledgement each give a record, as they go in different flows."""

    def feed(self, message: Message) -> None:
        data, at, options = message.data, _OPTIONS, {}
        if data[_OPTIONS - 4 : _OPTIONS] != _COOKIE:
            return
        while at + 1 < len(data) and data[at] != _END:
            size = -1 if data[at] == _PAD else data[at + 1]
            options[data[at]] = data[at + 2 : at + 2 + size]
            at += 2 + size
        if options.get(_TYPE) not in (_REQUEST, _ACK, _INFORM):
            return
        addresses = data[16:20], data[12:16], options.get(_REQUESTED, b"")[:4]
        address = next(filter(None, (int.from_bytes(it, "big") for it in addresses)), 0)
        ends = message.ends[:2] if options[_TYPE] == _ACK else message.ends[2:4]
        ports = message.ends[4] >> 32 << 32 | 68 << 16 | 67
        request = message._replace(ends=(0, IPV4_PREFIX | address, *ends, ports))
        record = {"mac": data[28:34].hex(":"), "host_name": text(options.get(_HOST_NAME, b""))}
        self.emit("dhcp", request, record)
