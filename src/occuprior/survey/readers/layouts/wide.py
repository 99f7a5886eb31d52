"""Tables with a row per site."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.layouts.detections import choose_detections
from occuprior.survey.readers.table import SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.sites import find_sites
from occuprior.survey.readers.values.species import species_rows
from occuprior.survey.readers.values.visits import group_columns


def read_wide(
    table: Table,
    site: Any = None,
    detections: Any = None,
    fixed: Any = (),
    species: Any = None,
    species_column: Any = None,
) -> Draft:
    """Read a table with a row per site. The `fixed` columns are site covariates."""
    if species is not None:
        table = table.take(np.flatnonzero(species_rows(table, species, species_column)))
    sites = find_sites(table, site)
    columns = [column for column in table.columns if column not in sites.columns]
    found = choose_detections(table, [c for c in columns if c not in fixed], detections)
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
    rest = list(pd.Index(columns, dtype=object).drop(used, errors="ignore"))
    if not table.headed:
        names = {column: f"column_{column}" for column in rest}
        table, rest = replace(table, frame=table.frame.rename(columns=names)), [*names.values()]
    draft.add_columns(table, rest, fixed=fixed)
    return draft


def read_matrix(table: Table) -> Draft:
    """Read a table that holds nothing but detections, and perhaps IDs."""
    site = table.index_column or table.find(SITE_NAMES) or False
    columns = [column for column in table.columns if column not in (site, "")]
    groups = list(group_columns(columns).values())
    if len(groups) == 1 and len(groups[0].members) == len(columns):
        return read_wide(table, site, groups[0].columns if groups[0].stem else columns)
    draft = read_wide(table, site, columns)
    draft.visits = list(columns)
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
