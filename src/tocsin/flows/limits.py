"""The limits on logs and tables. Each is far above real use and keeps memory bounded."""

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 4096
MAX_TITLE_LINES = 30  # lines that may stand above a header

BATCH_ROWS = 250_000
BATCH_CELLS = 8_000_000  # makes the batches of a wide table shorter
