"""A 64-bit hash of each row, by which equal rows are found and put in a fixed order."""

import numpy as np


def hash_bytes(matrix: np.ndarray) -> np.ndarray:
    """Of the rows of any matrix in C order. Rows are equal if their bytes are."""
    words = matrix.view(f"u{min(matrix.itemsize, 4)}")
    factors = np.random.PCG64(0).random_raw(words.shape[1]) | np.uint64(1)
    return np.einsum("ij,j->i", words, factors)


def row_keys(matrix: np.ndarray) -> np.ndarray:
    """Of encoded rows, which are equal if their values and gaps are."""
    # Adding zero turns -0 into 0, and fmin gives every NaN the same bits.
    return hash_bytes(np.fmin(matrix + np.float32(0), np.float32(np.inf)))
