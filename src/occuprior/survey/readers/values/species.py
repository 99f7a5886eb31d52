"""Which species each row of a table is about."""

from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.levels import alphabetical
from occuprior.survey.readers.keys import Key
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.cells import Cells

SPECIES_NAMES = [
    "species", "scientificname", "speciesname", "speciescode", "taxon", "commonname", "spp", "sp",
]  # fmt: skip
_NOTHING = ["none", "nothing", "nil", "nospecies", "nodetection", "nodetections", "blank", "empty"]


def _names_nothing(cells: Cells) -> np.ndarray:
    return cells.gaps | cells.texts.map(key).isin(_NOTHING).to_numpy()


def nothing_rows(table: Table, column: str) -> np.ndarray:
    """Mark the rows whose species is blank, or a word such as "none"."""
    cells = Cells(table, column)
    return _names_nothing(cells)[cells.codes]


def species_key(table: Table, column: str, species: Any, by_species: Any) -> Key:
    """Number each row's species, however its name is spaced or capitalised; -1 if not wanted.

    Without `by_species` there is one label, under which all of `species` are pooled. With it there
    is a label for each of those that it or `species` lists, and by default for all.
    """
    cells, several = Cells(table, column), by_species is not None and by_species is not False
    keys, nothing = cells.texts.map(key), _names_nothing(cells)
    names = alphabetical(cells.texts[~nothing & ~keys.duplicated()])
    chosen = as_list(by_species if several and by_species is not True else species)
    if not chosen and not names and not several:
        return Key(np.zeros(len(table), int), pd.Index([""]))
    if not chosen and ((len(names) != 1 and not several) or not names):
        raise SurveyError(
            f"{table.name} has {'several' if names else 'no'} species. Choose with species=: "
            f"{listing(names, 30)}. Or keep them all, with by_species=True."
        )
    for name in chosen:
        if not (keys == key(name)).any():
            raise SurveyError(
                f"{table.name}, column {column!r}: there is no {name!r}."
                f"{suggest(str(name), names)} It has {listing(names, 30)}."
            )
    wanted = pd.Index(dict.fromkeys(map(key, chosen or names)))
    codes = wanted.get_indexer(keys)
    if not several:
        return Key(np.minimum(codes, 0)[cells.codes], pd.Index([" + ".join(map(str, chosen))]))
    spelling = dict(zip(keys[::-1], cells.texts[::-1], strict=True))
    return Key(codes[cells.codes], pd.Index([spelling[name] for name in wanted]))


def species_rows(table: Table, species: Any, column: Any) -> np.ndarray:
    """Mark the rows of the chosen species."""
    if species is None and table.find(SPECIES_NAMES, column) is None:
        return np.ones(len(table), bool)
    column = table.need(SPECIES_NAMES, column, "species_column")
    return species_key(table, column, species, None).codes >= 0
