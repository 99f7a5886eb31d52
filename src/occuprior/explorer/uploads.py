"""An uploaded file, and the reader's options as typed on the page."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from occuprior.errors import SurveyError, listing
from occuprior.survey import Survey, read_survey

MOST_BYTES = 10_000_000
MOST_UNPACKED = 50_000_000
ELSEWHERE = "For more, call the package from Python."


def _items(text: str) -> list[str]:
    return [item.strip().strip("'\"") for item in text.strip("[]").split(",") if item.strip()]


def _one_or_more(text: str) -> Any:
    return items[0] if len(items := _items(text)) == 1 else items


def _literal(text: str) -> Any:
    """Read a count, or True or False; anything else is left for the reader to judge."""
    words = {"true": True, "yes": True, "false": False, "no": False}
    return int(text) if text.isdecimal() and len(text) < 10 else words.get(text.lower(), text)


def _groups(text: str) -> Any:
    return _literal(text) if text.isdecimal() else _items(text)


def _marks(text: str) -> dict[str, Any]:
    pairs = (item.rpartition("=") for item in _items(text))
    return {mark: _literal(value.strip()) for mark, _, value in pairs}


def _seasons(text: str) -> Any:
    items = list(map(_literal, _items(text)))
    return items[0] if len(items) == 1 else items


def _score(text: str) -> Any:
    return float(text) if re.fullmatch(r"\d*\.?\d+", text) else text


# No option that takes a path is here, so that the page cannot open files on this computer.
OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "sheet": ("the sheet's name", str),
    "header": ("the header's row number, or False", _literal),
    "site": ("the column of site IDs, or False", lambda text: text != "False" and text),
    "detections": ("their stem, or columns with commas", _one_or_more),
    "visit": ("the column that tells visits apart", str),
    "detected": ("the column of detections", str),
    "species": ("the species to keep", str),
    "species_column": ("the column of species", str),
    "season": ("their column, the visits in each with commas, or False to pool", _seasons),
    "only_season": ("the season to keep, if there are several", str),
    "unlisted": ("a species with no row: not detected, or not surveyed", str),
    "occasion": ("the length of an occasion, as 7D", str),
    "threshold": ("the lowest confidence that counts", _score),
    "timezone": ("such as Europe/Zurich", str),
    "groups": ("MARK: their number, or names", _groups),
    "covariates": ("MARK: names, with commas", _items),
    "missing": ("codes for a gap, with commas", _items),
    "blank": ("an empty cell: not detected, or not surveyed", str),
    "marks": ("what marks mean, as ja=1, nein=0", _marks),
    "totals": ("True to leave out a row of sums, False to keep it", _literal),
    "factors": ("columns to keep as text", _items),
    "decimal": (". or ,", str),
    "dayfirst": ("True or False", _literal),
    "encoding": ("such as cp1250", str),
}


def read_options(typed: Mapping[str, str]) -> dict[str, Any]:
    """Turn the boxes that were filled in into arguments of `read_survey`."""
    # The reader's messages quote their examples, and users copy them.
    texts = {name: text.strip().strip("'\"") for name, text in typed.items()}
    return {name: OPTIONS[name][1](text) for name, text in texts.items() if text}


def read_upload(
    name: str, data: bytes | None, options: Mapping[str, Any], season: str | None
) -> Survey:
    """Read a file from memory. `data` is None if the browser found it too large to send."""
    if data is None or len(data) > MOST_BYTES:
        raise SurveyError(
            f"{name} is over the explorer's limit of {MOST_BYTES / 1e6:g} MB. {ELSEWHERE}"
        )
    with suppress(BadZipFile), ZipFile(BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED:
            raise SurveyError(
                f"{name} unpacks to more than the explorer's limit of {MOST_UNPACKED / 1e6:g} MB. "
                f"{ELSEWHERE}"
            )
    file = BytesIO(data)
    file.name = name
    survey = read_survey(file, **options)
    if season is not None:
        return survey.subset(seasons=season)
    if survey.seasons is not None and len(survey.seasons) > 1:
        raise SurveyError(
            f"{name} has several seasons. Give only_season=: {listing(survey.seasons, 30)}."
        )
    return survey
