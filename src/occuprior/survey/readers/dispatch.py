"""Open a source, choose the reader for its layout, and pass each option to its place."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.layouts.detections import candidates
from occuprior.survey.readers.layouts.legacy import read_inp, read_pao, sniff
from occuprior.survey.readers.layouts.long import looks_long, read_long
from occuprior.survey.readers.layouts.records import read_records
from occuprior.survey.readers.layouts.wide import read_wide
from occuprior.survey.readers.sources import camtrap
from occuprior.survey.readers.sources.files import File, is_file, load
from occuprior.survey.readers.table import Options, Table, key

_FORMAT_OPTIONS = [option.name for option in fields(Options) if option.init]
_JOINED = ("site_covariates", "visit_covariates", "effort")
# What the readers call these options when they name columns of the survey's own table.
_AS_COLUMNS = {"fixed": "site_covariates", "varying": "visit_covariates"}


def read(
    source: Any, given: dict[str, Any], layout: Callable[..., Draft] | None = None
) -> SurveyData:
    """Read with the given layout's reader, or with the one that the source calls for."""
    given = {name: value for name, value in given.items() if value is not None}

    def pop(*names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    options = Options(**pop(*_FORMAT_OPTIONS))
    joined = pop(*_JOINED)
    # Tables from to_wide and to_long remember what their column names cannot say.
    remembered = getattr(source, "attrs", {}).get("occuprior", {})
    if isinstance(source, tuple) and len(source) == 2 and is_file(source[0]):
        source, given["sheet"] = source

    book = package = None
    if camtrap.is_folder(source):
        package = camtrap.open_folder(Path(source).expanduser(), options, given.get("species"))
    elif is_file(source):
        book = File.open(source, options)
        package = camtrap.open_zip(book, given.get("species"))

    inputs: tuple[Any, ...]
    if package:
        observations, deployments, given["species"] = package
        layout, inputs, book = read_records, (observations, deployments), None
    elif book and not book.sheets and (kind := sniff(book)) in ("inp", "pao"):
        layout = read_inp if kind == "inp" else read_pao
        inputs = (book,)
    else:
        if book:
            if len(book.sheets) > 1 and "sheet" not in given:
                given["sheet"] = _survey_sheet(book, given, joined)
            table = book.table(**pop("sheet", "header"))
        else:
            table = load(
                source, "the record table" if "deployments" in given else "the table", options
            )
        inputs = (table,)
        if "deployments" in given:
            layout = read_records
            inputs += (load(given.pop("deployments"), "the deployment table", options, book),)
        layout = layout or _layout(table, given)
        for name, value in remembered.get(layout.__name__, {}).items():
            if isinstance(value, list) or value in table.columns:
                given.setdefault(name, value)
        # Covariates may also be named as columns of this table, to settle which kind they are.
        for name, option in _AS_COLUMNS.items():
            names = joined.get(option)
            if isinstance(names, list) and all(
                isinstance(n, str) and n in table.frame for n in names
            ):
                given[name] = joined.pop(option)

    known = list(inspect.signature(layout).parameters)[len(inputs) :]
    if unknown := [name for name in given if name not in known]:
        known = [n for n in (*known, *_JOINED, *_FORMAT_OPTIONS) if n not in _AS_COLUMNS]
        name = _AS_COLUMNS.get(unknown[0], unknown[0])
        raise SurveyError(
            f"{name}= cannot be used like this on {inputs[0].name}."
            f"{suggest(name, set(known) - {name})} "
            f"The options for its layout are {listing(known, 30)}."
        )
    return layout(*inputs, **given).finish(**joined, book=book)


def _layout(table: Table, given: dict[str, Any]) -> Callable[..., Draft]:
    said = given.keys() & {"visit", "detected", "detections"}
    unpaired = "species" in given and not said and not looks_long(table)
    if "occasion" in given or (unpaired and not candidates(table, table.columns)):
        raise SurveyError(
            f"The records in {table.name} do not say when each device was running, so they hold no "
            "non-detections. Give that table as deployments=; or, if each row is a visit, "
            "give visit= and detected=."
        )
    if given.keys() & {"visit", "detected"}:
        return read_long
    if "detections" not in given and looks_long(table):
        site = table.find(["site"], given.get("site") or None)
        repeated = site is None or table.frame[site].duplicated().any()
        found = candidates(table, table.columns)
        if not found or (repeated and key(getattr(found[0], "stem", "")) != "y"):
            return read_long
    return read_wide


def _survey_sheet(book: File, given: dict[str, Any], joined: dict[str, Any]) -> str | None:
    """Return the one sheet that could hold the survey, if there is just one."""
    named = [given.get("deployments")]
    for value in joined.values():
        if isinstance(value, dict):
            named.extend(value.values())
        elif isinstance(value, list):
            named.extend(value)
        else:
            named.append(value)
    taken = {key(name) for name in named if isinstance(name, str)}
    sheets = [name for name, rows in book.sheets.items() if rows and key(name) not in taken]

    def could_be(sheet: str) -> bool:
        try:
            table = book.table(sheet, given.get("header"))
        except SurveyError:
            return len(book.sheets[sheet]) > 2  # a faulty table may still be the survey
        if "deployments" in given:
            return len(table.columns) > 1
        return looks_long(table) or bool(candidates(table, table.columns))

    found = [sheet for sheet in sheets if could_be(sheet)] if len(sheets) > 1 else sheets
    if len(found) != 1:
        return None
    if others := [sheet for sheet in sheets if sheet != found[0]]:
        book.options.note(f"{book.name}: sheet {found[0]!r} was read, and not {listing(others)}.")
    return found[0]
