"""The size past which a survey is refused."""

from collections.abc import Mapping
from math import prod

from occuprior.errors import SurveyError

MAX_SITES = 5_000_000
MAX_VISITS = 20_000
MAX_CELLS = 50_000_000
MAX_FILE_BYTES = 2_000_000_000
MAX_YEARS = 100


def check_size(sites: float, visits: float, cause: str = "", **others: float) -> None:
    """Refuse a survey past the limits. Call it before allocating.

    `others` are the numbers of any `species`, `seasons` and `samples`.
    """
    sizes: Mapping[str, float] = {"sites": sites, **others, "visits": visits}
    if sites > MAX_SITES or visits > MAX_VISITS or prod(sizes.values()) > MAX_CELLS:
        asked = " × ".join(f"{size:,.0f} {name}" for name, size in sizes.items())
        raise SurveyError(
            f"{asked} is past the limit of {MAX_SITES:,} sites, {MAX_VISITS:,} visits and "
            f"{MAX_CELLS:,} {' × '.join(sizes)}. {cause}".strip()
        )


def check_bytes(size: int, name: str) -> None:
    """Refuse a file past the limit. Call it before reading or unpacking."""
    if size > MAX_FILE_BYTES:
        raise SurveyError(
            f"{name} holds more than the limit of {MAX_FILE_BYTES / 1e9:g} GB. "
            "Keep only the rows and columns that you need."
        )
