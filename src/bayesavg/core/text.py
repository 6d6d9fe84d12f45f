"""Lists written as text."""

from collections.abc import Container


def split_list(text: str, separators: str = ",") -> list[str]:
    """Split at the separators that no bracket or backtick encloses."""
    parts, depth, is_quoted = [""], 0, False
    for character in text:
        is_quoted ^= character == "`"
        if not is_quoted:
            depth += (character in "([") - (character in ")]")
        if character in separators and depth == 0 and not is_quoted:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def split_terms(text: str, columns: Container[str]) -> list[str]:
    """Terms separated by commas or plus signs, unless the whole text is a column's name."""
    return [text] if text in columns else split_list(text, ",+")
