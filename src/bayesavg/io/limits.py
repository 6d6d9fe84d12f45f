"""How large a data file may be. A frame that the user has loaded has no limit here."""

from bayesavg.core.errors import InputError

STREAM_FROM_BYTES = 600 * 10**6
"""A linear fit reads a file in chunks if reading it whole would take this much memory."""
CELLS_PER_CHUNK = 2**19

MAX_BYTES = 8 * 2**30
"""After decompression."""
MAX_CELLS = 2**30
"""For formats whose cells can take far more memory than file."""
MAX_SHEET_CELLS = 50_000_000
"""From A1 to the last row and column in use. Each takes about 70 bytes while it is read."""


def chunk_cells(columns: int) -> int:
    """More in a wide file, where each chunk's cost by column would outweigh that of few rows."""
    return int(CELLS_PER_CHUNK * min(max(columns / 250, 1), 4))


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES / 2**30:g} GiB; pass a data frame")


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"its {rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} cells; "
            "pass a data frame"
        )


def check_sheet(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it "
            "as CSV"
        )
