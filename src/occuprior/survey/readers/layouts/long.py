"""Tables with a row per visit."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError, listing
from occuprior.survey.container import one_per_site
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.dates import DATE, read_clock, read_moments
from occuprior.survey.readers.values.sites import Sites
from occuprior.survey.readers.values.species import SPECIES_NAMES, species_rows
from occuprior.wording import joined

VISIT_NAMES = [
    "visit", "occasion", "visitno", "visitnumber", "visitid", "replicate", "rep", "round", "survey",
    "surveyno", "surveynumber",
]  # fmt: skip
DATE_NAMES = ["date", "visitdate", "surveydate", "observationdate", "eventdate", "datetime"]
_TIME_NAMES = ["time", "starttime", "timeobservationsstarted"]
DETECTED_NAMES = [
    "detected", "detection", "det", "speciesobserved", "observed", "seen", "presence", "present",
    "pa", "occurrencestatus", "count", "y", "obs",
]  # fmt: skip


def looks_long(table: Table) -> bool:
    """Say whether the column names are those of a table with a row per visit."""
    if table.find([*SITE_NAMES, *OTHER_SITE_NAMES]) is None:
        return False
    if table.find(DETECTED_NAMES) is None:
        return None not in (table.find(VISIT_NAMES), table.find(SPECIES_NAMES))
    return table.find([*VISIT_NAMES, *DATE_NAMES]) is not None


def read_long(
    table: Table,
    site: Any = None,
    visit: Any = None,
    detected: Any = None,
    species: Any = None,
    species_column: Any = None,
    varying: Any = (),
    fixed: Any = (),
) -> Draft:
    """Read a table with a row per visit. Columns may be named as `varying` or `fixed` by site."""
    site = table.need([*SITE_NAMES, *OTHER_SITE_NAMES], site, "site")
    visit = table.need([*VISIT_NAMES, *DATE_NAMES], visit, "visit", [site])
    species_column = table.find(SPECIES_NAMES, species_column)
    detected = _detected_column(table, detected, optional=species_column is not None)
    wanted = species_rows(table, species, species_column)
    ids = Cells(table, site).ids()
    moments, labels = _visits(table, visit)
    rows, ids = _sites(table, ids, moments, wanted)
    if labels is None:  # dates are numbered within each site
        columns = pd.Series(moments).groupby(rows).rank(method="dense").to_numpy(int) - 1
        labels, varying = list(range(1, columns.max() + 2)), [*varying, visit]
    else:
        columns = moments
    check_size(len(ids), len(labels), f"Does column {visit!r} number the visits within each site?")
    cells = rows * len(labels) + columns

    ours = np.flatnonzero(wanted)
    seen = np.ones(len(ours))
    if detected is not None:
        seen = Cells(table.take(ours), detected).detections().ravel()
        if len(as_list(species)) < 2 and (twice := pd.Index(cells[ours]).duplicated()).any():
            same = ours[cells[ours] == cells[ours][twice][0]]
            raise SurveyError(
                f"{table.name}, {table.rows(same)}: site {ids[rows[same[0]]]!r} has visit "
                f"{table.frame[visit].iloc[same[0]]} more than once. Delete or renumber one."
            )
    y = np.full(len(ids) * len(labels), np.nan)
    np.fmax.at(y, cells[ours], seen)
    source = np.full(len(y), -1)  # the row that describes each visit
    source[cells] = np.arange(len(table))
    source[cells[ours]] = ours
    others = np.setdiff1d(cells, cells[ours]) if len(ours) < len(table) else ours[:0]
    filled = len(others) > 0 and not (seen == 0).any()
    if filled:
        made = (
            np.ones(len(table), bool)
            if detected is None
            else ~np.isnan(Cells(table, detected).counts)
        )
        y[np.intersect1d(others, cells[made])] = 0
        table.options.warn(
            f"{table.name} lists the species only where it was found, so {len(others):,} visits "
            "with other rows count as non-detections. A visit with no row counts as not made."
        )
    elif len(others):
        table.options.warn(
            f"{table.name}: {len(others):,} visits have rows for other species only "
            f"({table.rows(source[others])}). They count as not made; add rows with 0 if they were."
        )

    draft = Draft(table, Sites(ids, (site,)), y.reshape(len(ids), -1), labels)
    first = np.unique(rows, return_index=True)[1]
    for name in table.columns:
        if name in ("", site, detected, species_column) or (name == visit and name not in varying):
            continue
        if name == visit:
            values = read_moments(table, name).datetimes()
        else:
            values = read_covariate(Cells(table, name), name)
        codes = pd.factorize(values)[0]
        if name in fixed:
            draft.by_site[name] = one_per_site(pd.Series(values, name=name), rows, ids)
        elif filled and (codes != codes[source[cells]]).any():
            table.options.note(f"{name!r} describes records, not visits, and was left out.")
        elif name not in varying and key(name) != "effort" and (codes == codes[first][rows]).all():
            draft.by_site[name] = values[first]
        else:
            draft.by_visit[name] = take(values, source, allow_fill=True)
    return draft


def _detected_column(table: Table, given: Any, optional: bool) -> str | None:
    if given is not None:
        return table.find((), given)
    named = [column for column in table.columns if key(column) in DETECTED_NAMES]
    counts = {column: Cells(table, column).counts for column in named}
    fitting = [c for c in named if (counts[c] <= 1).any() and (counts[c] < 0).mean() < 0.5]
    if len(fitting) > 1 and not all(
        np.array_equal(np.sign(counts[c]), np.sign(counts[fitting[0]]), equal_nan=True)
        for c in fitting
    ):
        raise SurveyError(
            f"{table.name}: the detections could be {joined(fitting, 'or')}. "
            "Say which with detected=."
        )
    if fitting:
        return fitting[0]
    if optional and not named and table.find(VISIT_NAMES):
        return None
    return table.need(DETECTED_NAMES, None, "detected")


def _sites(
    table: Table, ids: pd.Index, visits: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, pd.Index]:
    """Number the sites. A1 and a1 are one site unless both have the same visit."""
    rows, names = pd.factorize(ids)
    folded = pd.factorize(names.str.lower())[0]
    if folded.max() + 1 < len(names):
        pairs = pd.DataFrame({"site": rows, "visit": visits})[wanted].drop_duplicates()
        if not pairs.assign(site=folded[pairs["site"]]).duplicated().any():
            again = pd.Index(folded).duplicated()
            table.options.note(f"Letter case was ignored in the site IDs {listing(names[again])}.")
            return folded[rows], names[~again]
    return rows, names


def _visits(table: Table, column: str) -> tuple[np.ndarray, list[Any] | None]:
    """Return each row's position among the visit labels, or its date and no labels."""
    cells, values = Cells(table, column), table.frame[column]
    if cells.gaps.any():
        raise cells.error(cells.gaps[cells.codes], "is no visit. Fill it in, or delete the row.")
    if values.dtype == "category":
        factor = values.cat.remove_unused_categories().cat
        labels = factor.categories
        if labels.dtype.kind != "M":
            return factor.codes.to_numpy(int), (
                labels if labels.dtype.kind == "i" else labels.astype(str)
            ).tolist()
    numbers = cells.distinct_numbers
    serial = key(column) in DATE_NAMES and (numbers > 20_000).all()
    if serial or cells.texts.str.fullmatch(DATE).mean() >= 0.5:
        moments = read_moments(table, column)
        clock = moments.clock - np.nan_to_num(moments.offset)
        if not moments.timed.any() and (time := table.find(_TIME_NAMES)):
            times = Cells(table, time)
            if times.texts.str.contains(":").any():
                clock = clock + np.nan_to_num(read_clock(times))
        return clock, None
    if (numbers % 1 == 0).all():
        labels, codes = np.unique(numbers.astype(int), return_inverse=True)
        return codes[cells.codes], labels.tolist()
    if (numbers % 1 == 0).mean() > 0.5:
        raise cells.error(
            (numbers % 1 != 0)[cells.codes], "is not a visit number like the rest. Correct it."
        )
    texts = cells.texts.groupby(cells.texts.str.lower()).transform("first")
    names = list(dict.fromkeys(texts))
    if all(re.search(r"\d", name) for name in names):
        names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))
    return pd.Index(names).get_indexer(texts)[cells.codes], names
