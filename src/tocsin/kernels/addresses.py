"""IP addresses from text to numbers."""

import numpy as np
from numpy.typing import NDArray

from tocsin.kernels.compiling import kernel

_END, _DOT, _COLON, _ZERO, _NINE, _LOWER_A = b"\n.:09a"


@kernel
def parse_addresses(text: NDArray[np.uint8], words: NDArray[np.uint64]) -> None:
    """Fill the two rows of `words` with the high and low halves of each address.

    `text` holds one valid, lower-case address a line, and ends with a line end. IPv4 addresses
    take their IPv4-mapped form, so that one comparison serves both versions.
    """
    groups = np.zeros(8, np.int64)
    address = count = decimal = hexadecimal = dotted = dots = 0
    gap = -1  # where "::" stands among the groups
    digits = False
    for character in text:
        if character == _DOT:
            dotted = dotted << 8 | decimal
            dots += 1
            decimal = 0
        elif character == _COLON:
            if digits and count < 7:
                groups[count] = hexadecimal
                count += 1
            else:
                gap = count
            decimal = hexadecimal = 0
            digits = False
        elif character != _END:
            digit = character - _ZERO if character <= _NINE else character - _LOWER_A + 10
            decimal = decimal * 10 + digit
            hexadecimal = hexadecimal << 4 | digit
            digits = True
        elif address < words.shape[1]:
            high = 0
            if dots and count == 0 and gap < 0:
                low = 0xFFFF << 32
            else:
                low = 0
                groups[count] = 0 if dots else hexadecimal
                count += 2 if dots else digits
                for k in range(min(count, 8)):
                    place = k if gap < 0 or k < gap else k + 8 - count
                    if place < 4:
                        high |= groups[k] << 16 * (3 - place)
                    elif place < 6 or not dots:
                        low |= groups[k] << 16 * (7 - place)
            words[0, address] = high
            words[1, address] = low | (dotted << 8 | decimal if dots else 0)
            address += 1
            count = decimal = hexadecimal = dotted = dots = 0
            gap = -1
            digits = False
