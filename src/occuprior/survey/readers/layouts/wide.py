"""Tables with a row per site."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.keys import (
    SAMPLE_NAMES,
    Key,
    combined,
    read_samples,
    read_seasons,
    sample_column,
)
from occuprior.survey.readers.layouts.arrays import checked_confirmations
from occuprior.survey.readers.layouts.detections import choose_detections
from occuprior.survey.readers.layouts.sightings import read_confirmations
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.sites import Sites, find_sites
from occuprior.survey.readers.values.species import SPECIES_NAMES, species_key
from occuprior.survey.readers.values.visits import group_columns


def _row_keys(
    table: Table, site: Any, species: Key | None, season: Any, seasons: Any, sample: Any
) -> tuple[dict[str, Key], dict[str, str], bool]:
    """If a site has several rows, return the keys, their columns and whether samples have IDs."""
    asked = species is not None or any(each not in (None, False) for each in (season, sample))
    names = [*SITE_NAMES, *OTHER_SITE_NAMES]
    column = table.need(names, site, "site") if asked else table.find(names, site or None)
    if column is None or not (asked or table.frame[column].duplicated().any()):
        return {}, {}, False
    keys, columns = {"site": Key(*pd.factorize(Cells(table, column).ids()))}, {"site": column}
    by_season, column = read_seasons(table, season, seasons, keys["site"], None)
    if by_season and column:
        keys["season"], columns["season"] = by_season, column
    if sample is None and len(np.unique(combined(*keys.values(), *filter(None, [species])))) < len(
        table
    ):
        sample = table.find(SAMPLE_NAMES, taken=list(columns.values()))
    renumbered = False
    if column := sample_column(table, sample):
        keys["sample"], renumbered = read_samples(table, column, combined(*keys.values()))
        columns["sample"] = column
    keys |= {"species": species} if species else {}
    return (keys, columns, renumbered) if len(keys) > 1 else ({}, {}, False)


def _confirmation_columns(table: Table, columns: list[str], confirmed: Any) -> list[str]:
    """Return the columns that say which detections were verified."""
    if confirmed is None or confirmed is False:
        return []
    group = choose_detections(table, columns, "confirmed" if confirmed is True else confirmed)
    return [group] if isinstance(group, str) else group.columns


def read_wide(
    table: Table,
    site: Any = None,
    detections: Any = None,
    levels: Any = None,
    species: Any = None,
    species_column: Any = None,
    by_species: Any = None,
    season: Any = None,
    seasons: Any = None,
    sample: Any = None,
    confirmed: Any = None,
) -> Draft:
    """Read a table with a column for each visit. `levels` names covariates that are not by visit.

    A site has one row, or one for each species, season or sample.
    """
    size, several, ours = len(table), by_species is not None and by_species is not False, None
    if species is not None or several:
        species_column = table.need(SPECIES_NAMES, species_column, "species_column")
        ours = species_key(table, species_column, species, by_species)
        rows = np.flatnonzero(ours.codes >= 0)
        table, ours = table.take(rows), ours.take(rows) if several else None
    keys, key_columns, renumbered = _row_keys(table, site, ours, season, seasons, sample)
    sites = Sites(keys["site"].labels, (key_columns["site"],)) if keys else find_sites(table, site)
    taken = {*sites.columns, *key_columns.values(), species_column if ours else None}
    taken |= {""} if keys else set()
    columns = [column for column in table.columns if column not in taken]
    fixed = {name: level for name, level in (levels or {}).items() if level != "visit"}
    free = [column for column in columns if column not in fixed]
    marks = _confirmation_columns(table, free, confirmed)
    found = choose_detections(table, [column for column in free if column not in marks], detections)
    if isinstance(found, str):
        y, used = read_histories(table, found), [found]
        draft = Draft(table, sites, y, list(range(1, y.shape[1] + 1)))
    else:
        found.check(table)
        check_size(len(table), len(found.members))
        y, used = Cells(table, found.columns).detections(), found.columns
        labels = found.labels if table.headed else list(range(1, len(used) + 1))
        draft = Draft(table, sites, y, labels, joint=found.joint)
    if detections is None and table.headed and key(getattr(found, "stem", "")) != "y":
        table.options.note(f"The detections were taken from {found}.")
    draft.keys = {axis: Key(codes[:, None], labels) for axis, (codes, labels) in keys.items()}
    draft.key_columns, draft.levels = key_columns, fixed
    draft.tally = Tally(len(table), left_out=size - len(table))
    if marks:
        if len(marks) != y.shape[1]:
            raise SurveyError(f"confirmed= must name a column for each of the {y.shape[1]} visits.")
        draft.confirmed = read_confirmations(Cells(table, marks), y.ravel()).reshape(y.shape)
    if renumbered:
        draft.by_site["sample_id"] = Cells(table, key_columns["sample"]).ids().array
        draft.levels["sample_id"] = "sample"
    rest = list(pd.Index(columns, dtype=object).drop([*used, *marks], errors="ignore"))
    if not table.headed:
        names = {column: f"column_{column}" for column in rest}
        table, rest = replace(table, frame=table.frame.rename(columns=names)), [*names.values()]
    draft.add_columns(table, rest, fixed=fixed)
    return draft


def read_matrix(table: Table, confirmed: Any = None) -> Draft:
    """Read a table that holds nothing but detections, and perhaps IDs."""
    site = table.index_column or table.find(SITE_NAMES) or False
    columns = [column for column in table.columns if column not in (site, "")]
    groups = list(group_columns(columns).values())
    if len(groups) == 1 and len(groups[0].members) == len(columns):
        draft = read_wide(table, site, groups[0].columns if groups[0].stem else columns)
    else:
        draft = read_wide(table, site, columns)
        draft.visits = list(columns)
    if confirmed is not None:
        draft.confirmed = checked_confirmations(confirmed, draft.y)
    return draft


def read_histories(table: Table, column: str) -> np.ndarray:
    """Read a column of whole histories, such as 01.10."""
    cells = Cells(table, column)
    texts = cells.texts.str.replace(r"(?i)\bNA\b", ".", regex=True).str.replace(
        "[ ,]", "", regex=True
    )
    lengths = texts.str.len().to_numpy()
    width = int(lengths[~cells.gaps].max(initial=1))
    check_size(len(table), width)
    usual = np.bincount(lengths[cells.codes][~cells.gaps[cells.codes]], minlength=1).argmax()
    wrong = (lengths != usual) & ~cells.gaps
    if wrong.any() or cells.parts[0].dtype.kind == "f":
        raise cells.error(
            wrong[cells.codes],
            f"is not a history of {usual} visits like the others. Write '.' for a visit that was "
            "not made, and keep the column as text (dtype=str), or leading zeros are lost.",
        )
    if (wrong := ~texts.str.fullmatch(r"[-.0-9]*").to_numpy() & ~cells.gaps).any():
        raise cells.error(wrong[cells.codes], "is not a history. Write it with 1, 0 and '.'.")
    letters = np.frombuffer("".join(texts.mask(cells.gaps, "." * width)).encode(), np.uint8)
    counts = np.where(letters < ord("0"), np.nan, letters - float(ord("0"))).reshape(-1, width)[
        cells.codes
    ]
    frame = pd.DataFrame(counts, index=table.frame.index).rename(columns=str)
    return Cells(replace(table, frame=frame), list(frame)).detections()
