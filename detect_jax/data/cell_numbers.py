"""Numbers in a table's cells."""

import math
import unicodedata


def number_in(cell: str) -> float:
    """The number, with a decimal point or a decimal comma, or else NaN."""
    try:
        return float(unicodedata.normalize("NFKC", cell).removeprefix("'").replace(",", "."))
    except ValueError:
        return math.nan
