"""What the input files of Program MARK (.inp) and Program PRESENCE (.pao) have in common."""

import re
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.keys import Key, numbered
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Table, as_list
from occuprior.survey.readers.values.cells import Cells

_SEVERAL_SPECIES = re.compile(r"(?i)\b(two|2|multi)[ -]?species|co-?occurrence")


def sniff(file: File) -> str:
    """Tell the two formats from tables, by extension or, for a nameless upload, by content."""
    suffix = file.name.lower().rpartition(".")[2]
    if suffix in ("inp", "pao", "csv", "tsv"):
        return suffix
    head = file.text[:5000].lstrip()
    if re.match(r"/\*|[01.]{2,}[ \t]+\d[^;\n]*;\s*(\n|/\*|$)", head):
        return "inp"
    found = re.match(r"(\d+)[ \t,]+(\d+)[ \t,]*\n(.*)", head)
    if found and int(found[1]) > 1 and len(split_line(found[3])) == int(found[2]) > 2:
        return "pao"
    return "csv"


def lines_table(
    file: File, rows: list[tuple[int, list[str]]], names: list[str], what: str
) -> Table:
    for line, cells in rows:
        if len(cells) != len(names):
            raise SurveyError(
                f"{file.name}, row {line}: it has {len(cells)} values, not {len(names)}. {what}"
            )
    frame = pd.DataFrame(
        [cells for _, cells in rows], [line for line, _ in rows], names, dtype="str"
    )
    return Table(frame, file.name, file.options)


def split_line(line: str) -> list[str]:
    line = line.strip(" ").removesuffix("\t")
    return line.split("\t") if "\t" in line else re.split(r"\s*,\s*|\s+", line.strip())


def repeated_rows(file: File, frequencies: Cells, visits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of each site, and the column of frequencies in which it was counted."""
    counts, width = frequencies.counts, len(frequencies.columns)
    if (wrong := ~(counts >= 0)).any():
        raise frequencies.error(
            wrong, "is not a number of sites. A frequency is a whole number, and never negative."
        )
    most = frequencies.table.rows(np.array([counts.argmax() // width]))
    check_size(counts.sum(), visits, f"Check the frequency in {file.name}, {most}.")
    if not counts.any():
        raise SurveyError(f"{file.name} has no sites: every frequency is 0.")
    return np.divmod(np.repeat(np.arange(len(counts)), counts.astype(int)), width)


def check_counts_only(file: File, **options: Any) -> None:
    """Refuse a column's name as season= or sample=, since these files have no columns."""
    for axis, value in options.items():
        if value is not None and value is not False:
            raise SurveyError(
                f"{file.name}: {axis}= must list the visits in each {axis}, as in {axis}=[3, 3], "
                "or be False."
            )


def species_names(file: File, by_species: Any, size: int, what: str) -> pd.Index | None:
    """Return the species that share `size` rows or digits equally, if there are several."""
    if by_species is None or by_species is False:
        return None
    counted = isinstance(by_species, int | np.integer)
    count = by_species if counted else len(as_list(by_species))
    if count < 2 or (not counted and len(set(map(str, by_species))) < count):
        raise SurveyError(
            f"{file.name} does not name its species. Give by_species= two or more different "
            "names, or their number."
        )
    if size % count:
        raise SurveyError(f"{file.name} has {size:,} {what}, which {count:,} species cannot share.")
    return numbered(count).astype(str) if counted else pd.Index(list(map(str, by_species)))


def check_one_species(file: File, halves: np.ndarray, title: str, layout: str) -> None:
    """Refuse to read as one species what shows that it is two.

    `halves` are the histories as two species would have them. Those share the visits not made.
    """
    gaps = np.isnan(halves)
    if said := _SEVERAL_SPECIES.search(title):
        sign = f"it says {said[0]!r}"
    elif (gaps[0] == gaps[1]).all() and len(np.unique(gaps[0][gaps[0].any(1)], axis=0)) > 1:
        sign = "both would have the same visits missing"
    else:
        return
    raise SurveyError(
        f"{file.name} seems to hold two species, {layout}: {sign}. Give by_species=2 or their "
        "names, or by_species=False if it holds one."
    )


def set_species(draft: Draft, names: pd.Index | None) -> None:
    if names is not None:
        draft.keys["species"] = Key(np.arange(len(names))[:, None, None], names)
