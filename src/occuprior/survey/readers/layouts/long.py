"""Tables with a row per visit, or per visit and species."""

from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.axes import place
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.keys import (
    SAMPLE_NAMES,
    Key,
    are_ids,
    combined,
    rank_within,
    read_labels,
    read_samples,
    read_seasons,
    sample_column,
)
from occuprior.survey.readers.layouts.sightings import DETECTED_NAMES, read_sightings
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.dates import DATE, read_clock, read_moments
from occuprior.survey.readers.values.sites import Sites
from occuprior.survey.readers.values.species import SPECIES_NAMES

VISIT_NAMES = [
    "visit", "occasion", "visitno", "visitnumber", "visitid", "replicate", "rep", "round", "survey",
    "surveyno", "surveynumber", "checklistid", "samplingeventidentifier", "pcr",
]  # fmt: skip
DATE_NAMES = ["date", "visitdate", "surveydate", "observationdate", "eventdate", "datetime"]
_TIME_NAMES = ["time", "starttime", "timeobservationsstarted"]


def looks_long(table: Table) -> bool:
    """Say whether the column names are those of a table with a row per visit."""
    if table.find([*SITE_NAMES, *OTHER_SITE_NAMES]) is None:
        return False
    if table.find(DETECTED_NAMES) is None:
        return None not in (table.find(VISIT_NAMES), table.find(SPECIES_NAMES))
    return table.find([*VISIT_NAMES, *DATE_NAMES]) is not None


def _is_dated(table: Table, column: str) -> bool:
    values = table.frame[column]
    if values.dtype == "category":
        return bool(values.cat.categories.dtype.kind == "M")
    if values.dtype.kind == "M":
        return True
    cells = Cells(table.take(np.arange(min(len(table), 5000))), column)
    serial = key(column) in DATE_NAMES and (cells.distinct_numbers[~cells.gaps] > 20_000).all()
    return bool(serial or cells.texts[~cells.gaps].str.fullmatch(DATE).mean() >= 0.5)


def _moments(table: Table, column: str) -> np.ndarray:
    """Return the date of each row in seconds, with the time of day if another column has it."""
    moments = read_moments(table, column)
    clock = moments.clock - np.nan_to_num(moments.offset)
    if not moments.timed.any() and (time := table.find(_TIME_NAMES)):
        times = Cells(table, time)
        if times.texts.str.contains(":").any():
            clock = clock + np.nan_to_num(read_clock(times))
    return clock


def _dates(table: Table, visit: str) -> tuple[np.ndarray | None, bool]:
    """Return any dates of the rows, and whether they are what names the visits."""
    if _is_dated(table, visit):
        if np.isnan(moments := _moments(table, visit)).any():
            raise Cells(table, visit).error(
                np.isnan(moments), "is no visit. Fill it in, or delete the row."
            )
        return moments, True
    if (column := table.find(DATE_NAMES)) and _is_dated(table, column):
        try:
            return _moments(table, column), False
        except SurveyError:  # said when the column is read as a covariate
            pass
    return None, False


def _sites(table: Table, column: str, others: list[np.ndarray]) -> Key:
    """Number the sites. A1 and a1 are one site unless both have a row that is otherwise alike."""
    cells = Cells(table, column)
    if (cells.texts == "").any():
        cells.ids()  # says where
    rows, names = pd.factorize(pd.Index(cells.texts))
    rows = rows[cells.codes]
    folded = pd.factorize(names.str.lower())[0]
    if folded.max() + 1 < len(names):
        pairs = pd.DataFrame(dict(enumerate([rows, *others]))).drop_duplicates()
        pairs[0] = folded[pairs[0]]
        if not pairs.duplicated().any():
            again = pd.Index(folded).duplicated()
            table.options.note(f"Letter case was ignored in the site IDs {listing(names[again])}.")
            return Key(folded[rows], names[~again])
    return Key(rows, names)


def _visits(named: Key | None, moments: np.ndarray | None, groups: np.ndarray) -> Key:
    """Number dates, and the IDs of single visits, within each site. Other labels stay."""
    if named is None:
        assert moments is not None
        return rank_within(moments, groups)
    if not are_ids(named, groups):
        return named
    order = np.arange(len(named.labels))
    if moments is not None:
        dates = pd.Series(moments).groupby(named.codes).min().to_numpy()
        order = np.argsort(np.argsort(dates, kind="stable"))
    return rank_within(order[named.codes], groups)


def read_long(
    table: Table,
    site: Any = None,
    visit: Any = None,
    detected: Any = None,
    species: Any = None,
    species_column: Any = None,
    by_species: Any = None,
    unlisted: str | None = None,
    season: Any = None,
    seasons: Any = None,
    sample: Any = None,
    confirmed: Any = None,
    levels: Any = None,
) -> Draft:
    """Read a table with a row per visit. `levels` settles the level of some columns, by name."""
    site = table.need([*SITE_NAMES, *OTHER_SITE_NAMES], site, "site")
    visit = table.need([*VISIT_NAMES, *DATE_NAMES], visit, "visit", [site])
    moments, dated = _dates(table, visit)
    named = None if dated else read_labels(table, visit, "visit")
    keys = {"site": _sites(table, site, [moments if named is None else named.codes])}  # type: ignore[list-item]
    columns, levels = {"site": site, "visit": visit}, dict(levels or {})
    by_season, columns["season"] = read_seasons(table, season, seasons, keys["site"], moments)
    if by_season:
        keys["season"] = by_season
    if sample is None and named and (stated := table.find(SAMPLE_NAMES, taken=[site, visit])):
        sample = stated if _splits_visits(table, stated, combined(*keys.values(), named)) else None
    ids = {}
    if column := sample_column(table, sample):
        keys["sample"], renumbered = read_samples(table, column, combined(*keys.values()))
        columns["sample"] = column
        ids |= {"sample_id": (column, "sample")} if renumbered else {}
    keys["visit"] = _visits(named, moments, combined(*keys.values()))
    if keys["visit"] is not named:
        ids[visit if key(visit) != "visit" or dated else "visit_id"] = visit, "visit"

    # From here on, a row of the draft is one visit, which may have many rows of the table.
    cells = combined(*keys.values())
    visits, distinct = pd.factorize(cells)
    first = np.empty(len(distinct), np.int64)
    first[visits[::-1]] = np.arange(len(table))[::-1]
    axes = {axis: each.labels for axis, each in keys.items()}

    def name_visit(row: int) -> str:
        where = place(list(keys)[:-1], axes, cells[row] // len(axes["visit"]))
        return f"{where} has visit {table.frame[visit].iloc[row]}"

    found = read_sightings(
        table,
        visits,
        name_visit,
        [column for column in columns.values() if column],
        detected=detected,
        species=species,
        species_column=species_column,
        by_species=by_species,
        unlisted=unlisted,
        confirmed=confirmed,
        dated=key(visit) in DATE_NAMES,
    )
    draft = Draft(table, Sites(keys["site"].labels, (site,)), found.y[..., None], [1])
    draft.keys = {axis: each.take(first[:, None]) for axis, each in keys.items()}
    if found.species is not None:
        draft.keys["species"] = Key(np.arange(len(found.y))[:, None, None], found.species.labels)
    draft.confirmed = None if found.confirmed is None else found.confirmed[..., None]
    draft.key_columns = {axis: column for axis, column in columns.items() if column}
    draft.tally = Tally(*found.tally)
    draft.levels = levels | {name: level for name, (_, level) in ids.items()}
    skipped = {"", *columns.values(), *found.columns}
    sources = {name: column for name, (column, _) in ids.items()}
    sources |= {column: column for column in table.columns if column not in skipped}
    for name in (name for name in table.columns if name in sources and key(name) == "effort"):
        draft.levels.setdefault(name, "visit")
    first[visits[found.own_rows]] = found.own_rows
    for name, column in sorted(sources.items(), key=lambda pair: table.columns.index(pair[1])):
        try:
            if dated and column == visit:
                values = read_moments(table, column).datetimes()
            else:
                values = read_covariate(Cells(table, column), column)
        except SurveyError as error:
            draft.unreadable[name] = table.options.unreadable(name, error)
        else:
            _add_covariate(draft, name, values, visits, first, found)
    return draft


def _splits_visits(table: Table, column: str, cells: np.ndarray) -> bool:
    """Say whether rows of one site, season and visit number belong to different samples."""
    samples = pd.Series(Cells(table, column).codes)
    splits = bool((samples.groupby(cells).transform("first") != samples).any())
    if splits:
        table.options.note(f"The samples were taken from {column!r}.")
    return splits


def _add_covariate(
    draft: Draft, name: str, values: Any, visits: np.ndarray, first: np.ndarray, found: Any
) -> None:
    """Keep a column that describes the visits or the species. One of records is no covariate."""
    if len(first) == len(visits) and draft.levels.get(name) != "species":
        draft.by_site[name] = values[first]
        return
    codes = pd.factorize(values)[0]
    of_visits = (codes == codes[first][visits]).all()
    if found.species is not None and (not of_visits or draft.levels.get(name) == "species"):
        listed = np.flatnonzero(found.species.codes >= 0)
        example = np.full(len(found.species.labels), -1)
        example[found.species.codes[listed]] = listed
        if (codes[listed] == codes[example[found.species.codes[listed]]]).all():
            draft.by_species[name] = pd.api.extensions.take(values, example, allow_fill=True)
            return
    if of_visits or found.one_row_each:
        draft.by_site[name] = values[first]
    else:
        problem = SurveyError(f"{name!r} describes records, not visits, and was left out.")
        draft.unreadable[name] = draft.table.options.unreadable(name, problem, str(problem))
