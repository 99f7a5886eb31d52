"""Plurals, lists and numbers for messages."""

from collections.abc import Iterable


def plural(count: int, noun: str, many: str | None = None) -> str:
    """Return the form of a noun that goes with a count. Give `many` if adding s is wrong.

    Examples
    --------
    >>> plural(1, "site"), plural(0, "site"), plural(2, "history", "histories")
    ('site', 'sites', 'histories')
    """
    if count == 1:
        return noun
    return many or f"{noun}s"


def counted(count: int, noun: str, many: str | None = None) -> str:
    """Return a count with its noun.

    Examples
    --------
    >>> counted(1, "visit"), counted(1200, "visit")
    ('1 visit', '1,200 visits')
    """
    return f"{count:,} {plural(count, noun, many)}"


def joined(items: Iterable[object], conjunction: str = "and") -> str:
    """Join items as a sentence would.

    Examples
    --------
    >>> joined(["a"]), joined("ab", "or"), joined("abc")
    ('a', 'a or b', 'a, b and c')
    """
    texts = [str(item) for item in items]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def number_text(value: float) -> str:
    """Return the shortest text that reads back as the same number, whether held as 3 or as 3.0.

    Examples
    --------
    >>> number_text(3), number_text(3.0), number_text(-0.0), number_text(0.1)
    ('3', '3', '0', '0.1')
    """
    return repr(float(value) + 0.0).removesuffix(".0")
