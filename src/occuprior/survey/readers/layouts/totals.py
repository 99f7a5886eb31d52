"""Totals: the species was detected on y of K visits."""

from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.keys import Key
from occuprior.survey.readers.sources.files import load
from occuprior.survey.readers.table import Table, as_list
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.sites import Sites, align, find_sites

_NO_ORDER = (
    "The table has only totals, so each site's detections were put on its visits at random. "
    "That changes no estimate, but nothing can be learnt from the order of the visits."
)


def _whole_numbers(cells: Cells, what: str) -> np.ndarray:
    if (cells.counts < 0).any():
        raise cells.error(cells.counts < 0, f"is not a number of {what}. Write a whole number.")
    return cells.counts


def _trials(table: Table, sites: Sites, trials: Any) -> tuple[np.ndarray, list[str]]:
    """Return each row's number of visits, and the column of `table` that gave it, if one did."""
    if isinstance(trials, int | float | np.number):
        if isinstance(trials, bool) or not (trials >= 1 and float(trials).is_integer()):
            raise SurveyError("trials= must be a number of visits, or a column or table of them.")
        return np.full(len(table), float(trials)), []
    if isinstance(trials, str) and (trials in table.columns or "." not in trials):
        column = table.need((), trials, "trials")
        return _whole_numbers(Cells(table, column), "visits"), [column]
    other = load(trials, "the table of trials", table.options)
    theirs = find_sites(other, None, sites)
    columns = [column for column in other.columns if column not in theirs.columns]
    if len(columns) != 1 or len(sites.ids) != len(table):
        raise SurveyError(
            f"{other.name} must have one column besides its IDs, and {table.name} one row for each "
            "site. Otherwise put the numbers of visits in that table, and name their column."
        )
    counts = _whole_numbers(Cells(other, columns), "visits")
    return np.append(counts, np.nan)[align(table, sites, other, theirs)], []


def read_totals(
    table: Table, sites: Sites, detections: Any, trials: Any, by_species: bool
) -> tuple[Draft, list[str]]:
    """Make histories with the given totals. Return also the columns that were used.

    Any fixed order would look like a trend in detection, or like visits that depend on each other.
    A random one is what the models assume. Its seed is fixed, so a file always reads the same.
    """
    visits, used = _trials(table, sites, trials)
    columns = [table.need((), name, "detections") for name in as_list(detections)]
    if not columns or len(set(columns)) < len(columns) or (len(columns) > 1 and not by_species):
        raise SurveyError(
            "With trials=, name the column of totals in detections=; or list one for each species "
            "there, and give by_species=True."
        )
    cells = Cells(table, columns)
    totals = _whole_numbers(cells, "detections").reshape(len(table), -1)
    if (wrong := (totals >= 0) & np.isnan(visits)[:, None]).any():
        raise cells.error(wrong.ravel(), "has no number of visits in trials=. Fill that in.")
    if (wrong := totals > visits[:, None]).any():
        most = visits[wrong.any(axis=1).argmax()]
        raise cells.error(wrong.ravel(), f"is more than the {most:g} visits in trials=.")
    visits = np.nan_to_num(visits)
    check_size(len(table), visits.max(), "Check trials=.", species=len(columns))
    places = np.arange(max(int(visits.max()), 1))
    made = (places < visits[:, None]) & ~np.isnan(totals.T[..., None])
    draws = np.where(made, np.random.default_rng(0).random(made.shape), np.inf)
    y = np.where(made, draws.argsort().argsort() < totals.T[..., None], np.nan)

    draft = Draft(table, sites, y if by_species else y[0], (places + 1).tolist(), ordered=False)
    if by_species:
        draft.keys["species"] = Key(np.arange(len(columns))[:, None, None], pd.Index(columns))
    table.options.note(_NO_ORDER)
    draft.unreadable["visit"] = _NO_ORDER
    return draft, [*columns, *used]
