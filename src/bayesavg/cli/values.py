"""Options whose values are lists."""

from typing import Any

from bayesavg.core.errors import InputError
from bayesavg.core.text import split_list


def numbers_in(option: str, text: str) -> list[Any]:
    """Whole numbers stay whole."""
    try:
        return [int(part) if part.isdigit() else float(part) for part in split_list(text)]
    except ValueError:
        raise InputError(f"{option} takes numbers separated by commas; got {text!r}.") from None


def numbers_by_name(option: str, text: str) -> list[tuple[str, float]]:
    try:
        pairs = (part.rsplit("=", 1) for part in split_list(text))
        return [(name.strip().strip("`"), float(value)) for name, value in pairs]
    except ValueError:
        raise InputError(f"Cannot read {option} {text!r}. Write it as a=1,b=-1.") from None
