"""From counts, presence/absence vectors and tables to checked counts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import DataWarning, OccupriorError, listing, suggest, warn
from occuprior.priors.base import Array
from occuprior.wording import counted

MOST_SITES = 10**8
ONE_SPECIES = pd.Index(["all"], name="species")


@dataclass(frozen=True)
class Counts:
    """Occupied and surveyed sites, each (group, species)."""

    groups: tuple[str, str]
    species: pd.Index
    occupied: Array
    sites: Array

    def __post_init__(self) -> None:
        def where(cell: int) -> str:
            group, row = divmod(cell, len(self.species))
            species = "" if self.species is ONE_SPECIES else f"{self.species[row]} in "
            return f"{species}{self.groups[group]}"

        k, n = self.occupied.ravel(), self.sites.ravel()
        _check_counts(k, n, where)
        if (n == 0).any():
            raise OccupriorError(f"A group is empty: {where(int(n.argmin()))} has no sites.")

    def of(self, row: int) -> list[tuple[int, int]]:
        """Return (occupied, sites) of both groups for one species."""
        return [(int(self.occupied[g, row]), int(self.sites[g, row])) for g in (0, 1)]


def _check_counts(k: Array, n: Array, where: Callable[[int], str]) -> None:
    faults = {
        "Counts must be finite numbers": ~np.isfinite(k) | ~np.isfinite(n),
        "Counts cannot be negative": (k < 0) | (n < 0),
        "Counts must be whole numbers, not fractional": (k != np.floor(k)) | (n != np.floor(n)),
        "There are more occupied sites than sites": k > n,
        f"A group may have {MOST_SITES:,} sites at most": n > MOST_SITES,
    }
    for fault, bad in faults.items():
        if bad.any():
            i = int(bad.argmax())
            raise OccupriorError(f"{fault}: {where(i)} has {k[i]:.12g} occupied of {n[i]:.12g}.")


def _numbers(values: Any, what: str) -> Array:
    try:
        if isinstance(values, pd.Series | pd.api.extensions.ExtensionArray):
            return values.to_numpy(dtype=float, na_value=np.nan)
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise OccupriorError(f"{what} must hold numbers: {error}") from None


def _presence(values: Array, where: Callable[[int], str]) -> tuple[Array, Array]:
    """Return whether each site was occupied, and whether it was surveyed."""
    missing = np.isnan(values)
    if (bad := ~missing & (values != 0) & (values != 1)).any():
        i = int(bad.argmax())
        raise OccupriorError(
            f"Presence/absence must be 0 or 1, but {where(i)} is {values[i]:g}. Give counts as "
            "(occupied, sites), or in a table with a column of sites."
        )
    if missing.any():
        warn(
            f"{missing.sum():,} missing presence/absence values were left out as not surveyed, "
            f"the first at {where(int(missing.argmax()))}.",
            DataWarning,
        )
    return np.where(missing, 0.0, values), np.where(missing, 0.0, 1.0)


def _two_names(groups: Any) -> tuple[str, str]:
    names = tuple(map(str, groups)) if pd.api.types.is_list_like(groups) else ()
    if len(names) != 2 or names[0] == names[1]:
        raise OccupriorError(f"groups must name two different groups, not {groups!r}.")
    return names


def _one_group(data: Any, name: str) -> tuple[float, float]:
    values = _numbers(data, f"The data of {name}")
    if values.ndim != 1:
        raise OccupriorError(
            f"The data of {name} must be (occupied, sites) or one 0/1 value per site. For repeat "
            "visits use compare_corrected."
        )
    if len(values) == 2 and np.asarray(data).dtype != bool:
        if isinstance(data, tuple) or values[1] > 1:
            return values[0], values[1]
        if isinstance(data, list) and data in ([0, 1], [1, 1]):
            raise OccupriorError(
                f"{data} for {name} could be counts or two sites. Write counts as a tuple, and "
                "presence/absence as an array or as True and False."
            )
    occupied, surveyed = _presence(values, lambda i: f"position {i} of {name}")
    return occupied.sum(), surveyed.sum()


def from_groups(data: Sequence[Any], groups: Any) -> Counts:
    """Read two groups, each as counts or as presence/absence."""
    if len(data) != 2:
        raise OccupriorError(
            f"A comparison needs exactly two groups, or one table, but got {len(data)}. Options "
            "such as prior= go by name."
        )
    names = ("group 1", "group 2") if groups is None else _two_names(groups)
    occupied, sites = np.array([list(map(_one_group, data, names))]).T
    return Counts(names, ONE_SPECIES, occupied, sites)


def _named(table: pd.DataFrame, name: Any) -> list[Any]:
    """List the columns of this name, or else those that differ from it in letter case only."""
    exact = [c for c in table.columns if isinstance(name, Hashable) and c == name]
    return exact or [c for c in table.columns if str(c).strip().lower() == str(name).lower()]


def column(table: pd.DataFrame, name: Any, argument: str) -> pd.Series:
    """Return the column that an argument names."""
    names = _named(table, name)
    if (found := len(names)) != 1:
        columns = counted(found, "column") if found else "no column"
        raise OccupriorError(
            f"The table has {columns} {name!r} for {argument}=."
            f"{suggest(str(name), map(str, table.columns))} Its columns: {listing(table.columns)}."
        )
    return table[names[0]]


def _labels(values: pd.Series, sort: bool) -> tuple[Any, pd.Index]:
    codes, levels = pd.factorize(values, sort=sort)
    if (codes < 0).any():
        raise OccupriorError(f"{values.name!r} is missing for {listing(values.index[codes < 0])}.")
    return codes, pd.Index(list(levels))


def split_groups(labels: pd.Series, groups: Any) -> tuple[tuple[str, str], Any]:
    """Return the two group names, and 0, 1 or −1 (another group) for each row.

    Without `groups` the order is that of the categories or the alphabet, never that of the rows.
    """
    from occuprior.survey.levels import as_factor  # plain counts need not load the readers

    codes, levels = _labels(as_factor(labels), sort=True)
    present = [str(level) for level in levels]
    if groups is None and len(present) != 2:
        cure = " Choose two with groups=." if len(present) > 2 else ""
        raise OccupriorError(
            f"A comparison needs exactly two groups, but {labels.name!r} has {len(present):,}: "
            f"{listing(present)}.{cure}"
        )
    names = _two_names(present if groups is None else groups)
    side = np.full(len(levels), -1)
    for g, (name, value) in enumerate(
        zip(names, levels if groups is None else groups, strict=True)
    ):
        members = [level == value or str(level) == name for level in levels]
        if not any(members):
            raise OccupriorError(
                f"The group {name!r} is empty.{suggest(name, present)} {labels.name!r} holds "
                f"{listing(present)}."
            )
        side[members] = g
    return names, side[codes]


def from_table(
    table: pd.DataFrame,
    group: Hashable = "group",
    species: Any = None,
    occupied: Hashable = None,
    sites: Hashable = None,
    groups: Any = None,
) -> Counts:
    """Read a table of counts, of one row per site and species, or of one column per species."""
    names, side = split_groups(column(table, group, "group"), groups)
    table, side = table[side >= 0], side[side >= 0]

    def read(name: Hashable, argument: str) -> Array:
        return _numbers(column(table, name, argument), f"The column {name!r}")

    def where(i: int) -> str:
        name = value_columns[i // len(table)]
        return f"row {table.index[i % len(table)]} of {name!r}"

    if pd.api.types.is_list_like(species):
        value_columns = list(dict.fromkeys(species))
        if not value_columns or occupied is not None or sites is not None:
            raise OccupriorError(
                "A list for species= names 0/1 columns; omit occupied= and sites=."
            )
        levels, codes = pd.Index(value_columns), np.arange(len(value_columns)).repeat(len(table))
        k, n = _presence(np.concatenate([read(name, "species") for name in value_columns]), where)
        side = np.tile(side, len(levels))
    else:
        value_columns = ["occupied" if occupied is None else occupied]
        if occupied is None and not _named(table, "occupied"):
            raise OccupriorError(
                "Name the column of counts or of presence/absence with occupied=, or a 0/1 column "
                f"for each species with species=[...]. The table has {listing(table.columns)}."
            )
        k = read(value_columns[0], "occupied")
        if sites is None and not _named(table, "sites"):
            k, n = _presence(k, where)
        else:
            n = read("sites" if sites is None else sites, "sites")
            _check_counts(k, n, where)
        if species is None and not _named(table, "species"):
            return _total(names, ONE_SPECIES, side, k, n)
        codes, levels = _labels(column(table, species or "species", "species"), sort=False)
    return _total(names, levels.rename("species"), side * len(levels) + codes, k, n)


def _total(names: tuple[str, str], species: pd.Index, cell: Any, k: Array, n: Array) -> Counts:
    occupied, sites = (np.bincount(cell, v, 2 * len(species)).reshape(2, -1) for v in (k, n))
    return Counts(names, species, occupied.astype(float), sites.astype(float))
