"""Choosing the rows of one species."""

from typing import Any

import numpy as np

from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.cells import Cells

SPECIES_NAMES = [
    "species", "scientificname", "speciesname", "speciescode", "taxon", "commonname", "spp", "sp",
]  # fmt: skip


def species_rows(table: Table, species: Any, column: Any) -> np.ndarray:
    """Mark the rows of the chosen species, however its name is spaced or capitalised."""
    if species is None and table.find(SPECIES_NAMES, column) is None:
        return np.ones(len(table), bool)
    cells = Cells(table, table.need(SPECIES_NAMES, column, "species_column"))
    keys = cells.texts.map(key)
    names = sorted(cells.texts[~cells.gaps & ~keys.duplicated()])
    if species is None and len(names) <= 1:
        return ~cells.gaps[cells.codes] if names else np.ones(len(table), bool)
    if not as_list(species):
        raise SurveyError(
            f"{table.name} has several species. Choose with species=: {listing(names, 30)}."
        )
    for name in as_list(species):
        if not (keys == key(name)).any():
            raise SurveyError(
                f"{table.name}, column {cells.columns[0]!r}: there is no {name!r}."
                f"{suggest(str(name), names)} It has {listing(names, 30)}."
            )
    return keys.isin([key(name) for name in as_list(species)]).to_numpy()[cells.codes]
