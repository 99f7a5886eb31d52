"""How a probability or a rate is compared and written. A rate is compared by ratio."""

from typing import Any

import numpy as np

from occuprior.arrays import Array
from occuprior.links import Link

#: The relative change in a rate for each unit of change in a probability. A probability of 0.5
#: that moves by 0.05 changes its odds by about 20%.
RELATIVE = 4
LARGEST_WRITTEN = 1e6  # a rate beyond this, or its inverse, says no more than "without bound"


def compared(link: Link, values: Any) -> Any:
    """Return values on the scale on which they are subtracted: a rate's log, and always finite."""
    if link.is_probability:
        return values
    largest = link.inverse(np.inf)
    return link.forward(np.clip(values, 1 / largest, largest))


def gap(link: Link, one: Any, other: Any) -> Any:
    """Return how far apart two probabilities are, or the logs of two rates."""
    return np.abs(compared(link, one) - compared(link, other))


def limit(link: Link, shift: float) -> float:
    """Return the `gap` that counts as much as this change in a probability."""
    return shift if link.is_probability else float(np.log1p(RELATIVE * shift))


def as_change(link: Link, gaps: Any) -> Any:
    """Turn a `gap` into what tables report: for rates, the larger over the smaller, less 1."""
    return gaps if link.is_probability else np.expm1(gaps)


def near_ends(link: Link, values: Array) -> tuple[float, float]:
    """Return the shares of probabilities or rates that lie beyond the link's extremes."""
    low, high = link.extremes
    return float(np.mean(values < low)), float(np.mean(values > high))


def value_text(link: Link, value: float) -> str:
    """Write a probability with two decimals, or a rate with three digits."""
    if link.is_probability:
        return f"{value:.2f}"
    if value > LARGEST_WRITTEN:
        return f">{LARGEST_WRITTEN:,.0f}"
    if value < 1 / LARGEST_WRITTEN:
        return f"<{1 / LARGEST_WRITTEN:f}"
    if value >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def estimate_text(link: Link, row: Any) -> str:
    """Write the median and interval of a probability or a rate."""
    median, lower, upper = (value_text(link, row[end]) for end in ("median", "lower", "upper"))
    return f"{median} ({lower} to {upper})"


def gap_text(link: Link, size: float, form: str = ".2f") -> str:
    """Write a `gap`, to follow "moves by". `form` is the format for a probability."""
    if link.is_probability:
        return format(size, form)
    factor = np.exp(size)
    if factor < 2:
        return f"{factor - 1:.0%}"
    return f"a factor of {value_text(link, factor).replace('>', 'over ')}"
