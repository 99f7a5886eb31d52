"""Tables with a row per site."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.keys import (
    SAMPLE_NAMES,
    SEASON_NAMES,
    Key,
    combined,
    read_samples,
    read_seasons,
    sample_column,
)
from occuprior.survey.readers.layouts.arrays import by_label, checked_confirmations
from occuprior.survey.readers.layouts.detections import SPECIES_COLUMNS, choose_detections
from occuprior.survey.readers.layouts.histories import history_cells, read_detections
from occuprior.survey.readers.layouts.nesting import (
    PLACES,
    Nesting,
    seasons_above,
    with_plain_years,
)
from occuprior.survey.readers.layouts.sightings import read_confirmations
from occuprior.survey.readers.layouts.totals import read_totals
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.sites import Sites, find_sites
from occuprior.survey.readers.values.species import SPECIES_NAMES, species_key
from occuprior.survey.readers.values.visits import Group, every_group


def _row_keys(
    table: Table, site: Any, species: Key | None, season: Any, seasons: Any, sample: Any
) -> tuple[dict[str, Key], dict[str, str], bool]:
    """If a site has several rows, return the keys, their columns and whether samples have IDs."""
    asked = species is not None or any(each not in (None, False) for each in (season, sample))
    seasons = seasons if season is not None or table.find(SEASON_NAMES) else None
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


def _refuse_unlisted(table: Table, species: Key, site: Any, named: list[Any]) -> None:
    """Refuse to lose the places that have rows for other species only: they may be the zeros."""
    if site is False or (column := table.find([*SITE_NAMES, *OTHER_SITE_NAMES], site)) is None:
        return
    names = [*SEASON_NAMES, *SAMPLE_NAMES, *(key(name) for name in named if isinstance(name, str))]
    columns = dict.fromkeys([column, *filter(None, (table.find([name]) for name in names))])
    cells = [Cells(table, each) for each in columns]
    places = pd.factorize(combined(*(Key(each.codes, pd.Index(each.texts)) for each in cells)))[0]
    ours = pd.Series(species.codes).where(species.codes >= 0)
    if (lacking := ours.groupby(places).transform("nunique") < len(species.labels)).any():
        raise SurveyError(
            f"{table.name}, {table.rows(np.flatnonzero(lacking))}: the site has a row for some "
            f"species, but not for each of {listing(species.labels)}. If one was not detected, add "
            "its row of zeros. If it was not looked for, give unlisted='not surveyed'."
        )


def _in_names(table: Table, option: Any, usual: list[str]) -> bool:
    """Say whether season= or sample= points at the names of columns, and not at one column."""
    if option is True:
        return table.find(usual) is None
    return isinstance(option, str) and option in (*PLACES, "year") and not table.find([option])


def _confirmation_columns(
    table: Table, columns: list[str], confirmed: Any
) -> Group | list[str] | None:
    """Return the columns that say which detections were verified, unless a code says it."""
    if confirmed and table.exported and isinstance(confirmed, int):
        confirmed = True  # a code in the original, which `to_csv` wrote as columns
    if confirmed is None or (isinstance(confirmed, int) and confirmed is not True):
        return None
    group = choose_detections(table, columns, "confirmed" if confirmed is True else confirmed)
    if isinstance(group, str):
        return [group]
    return group.columns if pd.api.types.is_list_like(confirmed) else group


def _read_visits(
    nesting: Nesting, sites: Sites, columns: list[str], detections: Any, confirmed: Any
) -> tuple[Draft, list[str]]:
    """Read the detections of each visit. Return also the columns that were used."""
    table = nesting.table
    marks = _confirmation_columns(table, columns, confirmed)
    marked = marks.columns if isinstance(marks, Group) else marks or []
    code = None if marked else confirmed
    columns = [name for name in columns if name not in marked]
    asked = detections is None and (nesting.season or nesting.sample)
    above = seasons_above(table, columns) if asked else None
    found = above or choose_detections(table, columns, detections)
    if isinstance(found, str):
        nesting.check_asked({}, found)
        y, certain = read_detections(history_cells(table, found), code)
        draft, used = Draft(table, sites, y, list(range(1, y.shape[1] + 1))), [found]
    else:
        found.check(table)
        check_size(len(table), len(found.members))
        listed = pd.api.types.is_list_like(detections)
        found, keys = nesting.read(found, listed)
        if not keys and not listed and nesting.season is not False:
            _check_in_a_row(table, found, chosen=detections is not None)
        (y, certain), used = read_detections(Cells(table, found.columns), code), found.columns
        labels = found.labels if table.headed else list(range(1, len(used) + 1))
        draft = Draft(table, sites, y, labels, joint=found.joint, keys=keys)
    if detections is None and table.headed and key(getattr(found, "stem", "")) != "y":
        table.options.note(f"The detections were taken from {found}.")
    if marked:
        if isinstance(marks, Group) and set(marks.labels) == set(draft.visits):
            marked = [dict(marks.members)[visit] for visit in draft.visits]
        elif len(marked) != y.shape[1] or (isinstance(marks, Group) and draft.keys):
            raise SurveyError(f"confirmed= must name a column for each of the {y.shape[1]} visits.")
        certain = read_confirmations(Cells(table, marked), y.ravel()).reshape(y.shape)
    draft.confirmed = certain
    return draft, [*used, *marked]


def _check_in_a_row(table: Table, group: Group, chosen: bool) -> None:
    """Refuse numbers with gaps, unless they are plainly those of some visits of one season."""
    numbers = [label for label in group.labels if isinstance(label, int)]
    small = max(numbers, default=0) < 100  # larger ones may begin with a year
    plain = (small and (chosen or key(group.stem) == "y")) or group.stem + group.joint == "y."
    if not plain and np.diff(numbers).max(initial=0) > 1:
        raise SurveyError(
            f"{table.name}: the columns {listing(group.columns)} are not numbered in a row, as "
            "visits of one season would be. Give the visits in each season, as in season=[3, 3], "
            "or season=False if they are one; or list those to use in detections=."
        )


def _check_one_season(draft: Draft) -> None:
    """Refuse to pool visits that columns such as year.1, year.2, … put in different seasons."""
    for name in (name for name in draft.by_visit if key(name) in SEASON_NAMES):
        codes = pd.factorize(draft.by_visit[name])[0].reshape(draft.y.shape)
        if ((codes >= 0) & (codes < codes.max(axis=1, keepdims=True))).any():
            raise SurveyError(
                f"{draft.table.name}: {name!r} changes between the visits to a site. Give the "
                "visits in each season, as in season=[3, 3], or season=False if they are one."
            )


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
    trials: Any = None,
    unlisted: str | None = None,
) -> Draft:
    """Read a table with a column for each visit. `levels` names covariates that are not by visit.

    A site has one row, or one for each species, season or sample. Seasons and samples may instead
    be in the headings. With `trials` the detections are totals.
    """
    size, several, ours = len(table), by_species is not None and by_species is not False, None
    table = with_plain_years(table)
    across = several and table.find(SPECIES_NAMES, species_column) is None
    if across and trials is None:
        raise SurveyError(
            f"{table.name}: by_species= needs a column that names each row's species, given in "
            f"species_column=. {SPECIES_COLUMNS}"
        )
    if not across and (species is not None or several):
        species_column = table.need(SPECIES_NAMES, species_column, "species_column")
        ours = species_key(table, species_column, species, by_species)
        if unlisted != "not surveyed":
            _refuse_unlisted(table, ours, site, [season, sample])
        rows = np.flatnonzero(ours.codes >= 0)
        table, ours = table.take(rows), ours.take(rows) if several else None

    nesting = Nesting(table, False if season is False else None)
    if trials is None and _in_names(table, season, SEASON_NAMES):
        nesting.season, season = season, False
    if trials is None and _in_names(table, sample, SAMPLE_NAMES):
        nesting.sample, sample = sample, False
    keys, key_columns, renumbered = _row_keys(table, site, ours, season, seasons, sample)
    nesting.seasons = None if "season" in keys else seasons
    sites = Sites(keys["site"].labels, (key_columns["site"],)) if keys else find_sites(table, site)
    taken = {*sites.columns, *key_columns.values(), species_column if ours else None}
    taken |= {""} if keys else set()
    columns = [column for column in table.columns if column not in taken]
    fixed = {name: level for name, level in (levels or {}).items() if level != "visit"}
    free = [column for column in columns if column not in fixed]
    if trials is None:
        draft, used = _read_visits(nesting, sites, free, detections, confirmed)
    elif confirmed is not None and confirmed is not False:
        raise SurveyError("confirmed= needs a column for each visit, so it cannot go with trials=.")
    else:
        listed = by_species if across and detections is None else detections
        draft, used = read_totals(table, sites, listed, trials, across)

    for axis, (codes, labels) in keys.items():
        if axis in draft.keys:
            raise SurveyError(
                f"{table.name}: both the column {key_columns[axis]!r} and the headings of the "
                f"detections give the {axis}. Choose one {axis}'s columns with detections=."
            )
        draft.keys[axis] = Key(codes[:, None], labels)
    if seasons is not None and "season" not in draft.keys:
        raise SurveyError(f"{table.name}: seasons= needs seasons to name. Give season= too.")
    draft.key_columns, draft.levels = key_columns, fixed
    draft.tally = Tally(len(table), left_out=size - len(table))
    if renumbered:
        draft.by_site["sample_id"] = Cells(table, key_columns["sample"]).ids().array
        draft.levels["sample_id"] = "sample"
    rest = list(pd.Index(columns, dtype=object).drop(used, errors="ignore"))
    if not table.headed:
        names = {column: f"column_{column}" for column in rest}
        table, rest = replace(table, frame=table.frame.rename(columns=names)), [*names.values()]
    draft.add_columns(table, rest, fixed=fixed)
    if season is None and "season" not in draft.keys:
        _check_one_season(draft)
    return draft


def read_matrix(
    table: Table,
    confirmed: Any = None,
    season: Any = None,
    seasons: Any = None,
    sample: Any = None,
    trials: Any = None,
) -> Draft:
    """Read a table that holds nothing but detections, and perhaps IDs."""
    site = table.index_column or table.find(SITE_NAMES) or False
    columns = [column for column in table.columns if column not in (site, "")]
    groups = every_group(columns)
    alike = len(groups) == 1 and len(groups[0].members) == len(columns)
    chosen = groups[0].columns if alike and groups[0].stem else columns
    code = confirmed if isinstance(confirmed, int) else None
    named = {"season": season, "seasons": seasons, "sample": sample}
    draft = read_wide(table, site, chosen, confirmed=code, trials=trials, **named)
    if not alike and trials is None and not draft.keys:
        draft.visits = list(columns)
    if confirmed is not None and code is None:
        axes = {"site": draft.sites.labels, "visit": pd.Index(draft.visits)}
        draft.confirmed = checked_confirmations(by_label(confirmed, axes, "confirmed"), draft.y)
    return draft
