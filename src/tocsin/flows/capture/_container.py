"""The pcap and pcapng file formats: finds the frames in a stream that arrives in pieces."""

import struct
from collections.abc import Iterator

import numpy as np

from tocsin.flows._captures import PCAP_VARIANTS, PCAPNG_SECTION, is_capture
from tocsin.flows.capture._decode import LINK_LAYERS
from tocsin.flows.capture._layout import FRAME, SECOND, kernel, part
from tocsin.flows.report import ReadReport

MAX_PACKET = 1 << 20  # four times what tcpdump and Wireshark write
MAX_BLOCK = 16 << 20  # pcapng's other blocks may hold name tables and TLS keys
MAX_INTERFACES = 4096
FRAMES_AT_ONCE = 2048  # few enough to stay in the processor's cache from stage to stage
_READ_SIZE = 1 << 19
_END_OF_TIME = 1 << 32  # seconds: the year 2106

_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6  # kinds of pcapng block
_SECTION_MAGIC = 0x1A2B3C4D
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14  # options of an interface
_INTERFACE_FIELDS = np.dtype([("link", "i8"), ("units", "i8"), ("offset", "i8")])

# Why a scan stopped.
_NEEDS_BYTES, _FULL, _DESCRIPTION, _LONG_PACKET, _BAD_BLOCK, _NO_INTERFACE = range(6)
_DAMAGE = {
    _LONG_PACKET: f"a packet is longer than the limit of {MAX_PACKET:,} bytes",
    _BAD_BLOCK: f"a block's length is wrong, or over the limit of {MAX_BLOCK:,} bytes",
    _NO_INTERFACE: "a packet names an interface that the file does not describe",
}


class _Damage(Exception):
    """The stream cannot be followed beyond this point."""


class Container:
    """One capture. Write its bytes into `space()`, then collect them with `frames()`."""

    def __init__(self, report: ReadReport) -> None:
        self.report = report
        self.untimed = 0  # frames with an impossible time
        self._buffer = np.empty(MAX_BLOCK + _READ_SIZE, np.uint8)  # unused pages cost nothing
        self._start = self._end = 0
        self._frames = np.empty(FRAMES_AT_ONCE, FRAME)
        self._interfaces = np.empty(0, _INTERFACE_FIELDS)
        self._big_endian = False
        self._packet_header = 0  # pcap's; 0 for pcapng
        self._time = 0  # the last frame's, lent to those without a usable one
        self._recognised = False

    @property
    def data(self) -> np.ndarray:
        """The bytes that the frames point into."""
        return self._buffer[: self._end]

    def space(self) -> memoryview:
        """Where the stream's next bytes go."""
        if self._start:
            waiting = self._end - self._start
            self._buffer[:waiting] = self._buffer[self._start : self._end]
            self._start, self._end = 0, waiting
        return self._buffer[self._end : self._end + _READ_SIZE].data

    def frames(self, written: int) -> Iterator[np.ndarray]:
        """The frames that `written` new bytes complete. Each array is valid until the next."""
        if self.report.failure:
            return
        self._end += written
        try:
            if not (self._recognised or self._read_file_header()):
                return
            while True:
                self._start, count, untimed, stop = _scan(
                    self.data,
                    self._start,
                    self._big_endian,
                    self._packet_header,
                    self._interfaces,
                    self._time,
                    self._frames,
                )
                self.untimed += untimed
                if count:
                    self.report.records += count
                    self._time = int(self._frames["time"][count - 1])
                    yield self._frames[:count]
                if stop in _DAMAGE:
                    raise _Damage(_DAMAGE[stop])
                if stop == _NEEDS_BYTES or (stop == _DESCRIPTION and not self._read_description()):
                    return
        except _Damage as damage:
            place = self._place()
            self.report.failure = f"damaged{place}: {damage}" if place else str(damage)

    def close(self, *, cut: bool = False) -> None:
        """Note the end of the stream; `cut` if its decompressor knows that more should follow."""
        if self.report.failure:
            return
        if not self._recognised:
            self.report.failure = "the capture ends inside its file header"
        elif cut or self._start < self._end:
            self.report.warnings.append(f"the capture is cut off{self._place()}")

    def _place(self) -> str:
        count = self.report.records
        return f" after {count:,} packet{'s' * (count > 1)}" if count else ""

    def _unpack(self, layout: str, position: int) -> tuple[int, ...]:
        order = ">" if self._big_endian else "<"
        return struct.unpack_from(order + layout, self._buffer.data, position)

    def _read_file_header(self) -> bool:
        head = self.data[:24].tobytes()
        if len(head) >= 4 and not is_capture(head):
            raise _Damage("not a pcap or pcapng capture")
        if len(head) < 24:
            return False
        self._recognised = True
        self._big_endian = int.from_bytes(head[:4], "big") in PCAP_VARIANTS
        magic, link = self._unpack("I16xI", 0)
        self.report.format = "pcap" if magic in PCAP_VARIANTS else "pcapng"
        if magic in PCAP_VARIANTS:
            units, self._packet_header = PCAP_VARIANTS[magic]
            link &= 0xFFFF  # the upper bits describe checksums
            if link >= len(LINK_LAYERS) or not LINK_LAYERS[link]:
                raise _Damage(f"link type {link} is not supported")
            self._add_interface(link, units, 0)
            self._start = 24
        return True

    def _read_description(self) -> bool:
        """Take in a pcapng section or interface block, if all of it has arrived."""
        start = self._start
        (kind,) = self._unpack("I", start)
        if kind == PCAPNG_SECTION:
            if self._unpack("I", start + 8) != (_SECTION_MAGIC,):
                self._big_endian = not self._big_endian
            if self._unpack("I", start + 8) != (_SECTION_MAGIC,):
                raise _Damage("a section has no byte-order mark")
        (length,) = self._unpack("I", start + 4)
        if not 20 <= length <= MAX_BLOCK:
            raise _Damage(_DAMAGE[_BAD_BLOCK])
        if start + length > self._end:
            return False
        if kind == PCAPNG_SECTION:
            self._interfaces = self._interfaces[:0]
        else:
            (link,) = self._unpack("H", start + 8)
            self._add_interface(link, *self._read_clock_options(start + 16, start + length - 4))
        self._start += length
        return True

    def _read_clock_options(self, position: int, end: int) -> tuple[int, int]:
        units, offset = SECOND, 0
        while position + 8 <= end:
            code, size, value = self._unpack("HHB", position)
            if code == 0 or position + 4 + size > end:
                break
            if code == _TIME_RESOLUTION:
                units = 2 ** (value & 0x7F) if value & 0x80 else 10**value
            elif code == _TIME_OFFSET and size == 8:
                (offset,) = self._unpack("q", position + 4)
            position += 4 + (size + 3) // 4 * 4
        if units > 10**12 or abs(offset) > _END_OF_TIME:
            raise _Damage("an interface's clock is out of range")
        return units, offset

    def _add_interface(self, link: int, units: int, offset: int) -> None:
        if len(self._interfaces) == MAX_INTERFACES:
            raise _Damage(f"more interfaces than the limit of {MAX_INTERFACES:,}")
        added = np.array([(link, units, offset)], _INTERFACE_FIELDS)
        self._interfaces = np.concatenate([self._interfaces, added])


@part
def _u32(data: np.ndarray, position: int, big_endian: bool) -> int:
    # Unsigned indices let the compiler fuse the four loads into one.
    a, b = data[np.uintp(position)], data[np.uintp(position + 1)]
    c, d = data[np.uintp(position + 2)], data[np.uintp(position + 3)]
    big, little = a << 24 | b << 16 | c << 8 | d, d << 24 | c << 16 | b << 8 | a
    return np.int64(big if big_endian else little)  # type: ignore[return-value]


@kernel
def _scan(
    data: np.ndarray,
    position: int,
    big_endian: bool,
    packet_header: int,
    interfaces: np.ndarray,
    time: int,
    frames: np.ndarray,
) -> tuple[int, int, int, int]:
    """Fill `frames`. Returns the position reached, the number of frames, how many of those had an
    impossible time, and why it stopped."""
    count, untimed, stop = 0, 0, _NEEDS_BYTES
    while len(data) - position >= max(packet_header, 12):
        if count == len(frames):
            stop = _FULL
            break
        # In pcap these three are seconds, fraction and captured length. In pcapng they are the
        # block's kind, its size, and an interface's number or a simple packet's length.
        first, second = _u32(data, position, big_endian), _u32(data, position + 4, big_endian)
        third = _u32(data, position + 8, big_endian)
        kind = 0 if packet_header else first
        size = packet_header + third if packet_header else second
        if kind == PCAPNG_SECTION or kind == _INTERFACE:  # noqa: SIM109
            stop = _DESCRIPTION
            break
        # Refuse at once what would otherwise be waited for, and taken for a cut at the file's end.
        if (packet_header and third > MAX_PACKET) or (kind == _PACKET and size > 2 * MAX_PACKET):
            stop = _LONG_PACKET
            break
        if size < 12 or size > MAX_BLOCK:
            stop = _BAD_BLOCK
            break
        if position + size > len(data):
            break

        # The interface's number, the bytes before the frame, and those that the frame may take.
        number, header, room = 0, packet_header, size - packet_header
        if not packet_header:
            header = 12 if kind == _SIMPLE_PACKET else 28
            room = size - header - 4
            if _u32(data, position + size - 4, big_endian) != size:
                stop = _BAD_BLOCK
                break
            if kind == _PACKET:
                number = third
            elif kind == _OLD_PACKET:
                number = third >> 16 if big_endian else third & 0xFFFF
            elif kind != _SIMPLE_PACKET:
                position += size
                continue
        if room < 0 or number >= len(interfaces):
            stop = _BAD_BLOCK if room < 0 else _NO_INTERFACE
            break

        interface = interfaces[number]
        if kind == _SIMPLE_PACKET:
            captured, length = min(third, room), third
        else:
            lengths = position + (8 if packet_header else 20)
            captured, length = _u32(data, lengths, big_endian), _u32(data, lengths + 4, big_endian)
            seconds, fraction = first, second
            if not packet_header:
                high, low = _u32(data, lengths - 8, big_endian), _u32(data, lengths - 4, big_endian)
                seconds = (high << 32 | low) // interface.units
                fraction = (high << 32 | low) - seconds * interface.units
                seconds += interface.offset
            if interface.units != SECOND:
                fraction = fraction * SECOND // interface.units
            if 0 <= seconds < _END_OF_TIME:
                time = seconds * SECOND + fraction
            else:
                untimed += 1
        if captured > min(room, MAX_PACKET):
            stop = _BAD_BLOCK if captured > room else _LONG_PACKET
            break

        frame = frames[count]
        frame.time = time
        frame.start = position + header
        frame.captured = captured
        frame.length = max(captured, min(length, MAX_PACKET))
        frame.link = interface.link
        count += 1
        position += size
    return position, count, untimed, stop
