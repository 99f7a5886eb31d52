"""The data of a survey: what readers make, and what a `Survey` holds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.levels import as_factor


class SurveyData:
    """Histories and covariates, copied on the way in. Nothing may change them afterwards.

    Attributes
    ----------
    y : (site, visit) floats
        1 detected, 0 not detected, NaN not surveyed.
    by_site : DataFrame
        Site covariates, indexed by ID.
    by_visit : DataFrame
        Visit covariates, with a row for each cell of ``y.ravel()``.
    visits : Index
    notes : tuple of str
    """

    def __init__(
        self,
        y: np.ndarray,
        by_site: pd.DataFrame,
        by_visit: Mapping[str, Any],
        visits: pd.Index,
        notes: Iterable[str] = (),
    ) -> None:
        self.y = np.array(y, dtype=float, order="C")
        self.y.flags.writeable = False
        self.by_site = by_site.rename_axis("site").copy()
        self.by_visit = pd.DataFrame(dict(by_visit), index=pd.RangeIndex(self.y.size))
        for name, dtype in self.by_visit.dtypes.items():
            if dtype.kind in "iu":
                self.by_visit[name] = self.by_visit[name].astype(float)
            elif dtype.kind == "O" and dtype != "category":
                self.by_visit[name] = as_factor(self.by_visit[name])
        self.visits = visits.rename("visit")
        self.notes = tuple(notes)

    def __reduce__(self) -> tuple[Any, ...]:
        # A plain copy of `y` would be writeable.
        return SurveyData, (self.y, self.by_site, dict(self.by_visit), self.visits, self.notes)

    @property
    def sites(self) -> pd.Index:
        """Site IDs, as text."""
        return self.by_site.index

    @property
    def covariates(self) -> list[str]:
        """The names of the site covariates, then of the visit covariates."""
        return [*self.by_site, *self.by_visit]

    def _checked(self, columns: Iterable[str]) -> list[str]:
        names = [columns] if isinstance(columns, str) else list(columns)
        known = self.covariates
        for name in names:
            if name not in known:
                raise SurveyError(
                    f"The survey has no covariate {name!r}.{suggest(str(name), known)} "
                    f"It has: {listing(known, 30) or 'none'}."
                )
        return names

    def site_table(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Return a row per site, with these covariates or else all site covariates."""
        table = {}
        for name in self._checked(self.by_site if columns is None else columns):
            if name in self.by_site:
                table[name] = self.by_site[name].array
            else:
                rows = np.arange(self.y.size) // len(self.visits)
                table[name] = one_per_site(self.by_visit[name], rows, self.sites)
        return pd.DataFrame(table, index=self.sites.copy())

    def visit_table(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Return a row per site and visit, with these covariates or else all."""
        table = {}
        for name in self._checked(self.covariates if columns is None else columns):
            if name in self.by_visit:
                table[name] = self.by_visit[name].array
            else:
                column = self.by_site[name]
                if column.dtype == "str":
                    column = as_factor(column)
                table[name] = column.array.repeat(len(self.visits))
        return pd.DataFrame(table, index=pd.RangeIndex(self.y.size))

    def subset(self, sites: Any = None, visits: Any = None) -> "SurveyData":
        """Keep the sites and visits that labels or masks choose."""
        rows = _positions(self.sites, sites, "site")
        columns = _positions(self.visits, visits, "visit")
        cells = (rows[:, None] * len(self.visits) + columns).ravel()
        return SurveyData(
            self.y[np.ix_(rows, columns)],
            self.by_site.iloc[rows],
            self.by_visit.iloc[cells].reset_index(drop=True),
            self.visits[columns],
            self.notes,
        )

    def with_detections(self, other: "SurveyData", by_id: bool) -> "SurveyData":
        """Take the histories of `other`, matching its sites by ID or by position."""
        if other.y.shape != self.y.shape:
            raise SurveyError(f"The histories have shape {other.y.shape}, not {self.y.shape}.")
        if by_id:
            other = other.subset(self.sites)
        return SurveyData(other.y, self.by_site, self.by_visit, self.visits, self.notes)

    def equals(self, other: "SurveyData") -> bool:
        """Say whether everything but the notes is the same."""
        return (
            self.sites.equals(other.sites)
            and self.visits.equals(other.visits)
            and np.array_equal(self.y, other.y, equal_nan=True)
            and _same(self.by_site, other.by_site)
            and _same(self.by_visit, other.by_visit)
        )


def one_per_site(column: pd.Series, rows: np.ndarray, sites: pd.Index) -> Any:
    """Reduce a column to the one value that it has at each site."""
    groups = column.groupby(rows)
    if len(varied := np.flatnonzero(groups.nunique() > 1)):
        raise SurveyError(
            f"{column.name!r} changes between visits, so it cannot describe a site: site "
            f"{sites[varied[0]]!r} has {listing(groups.get_group(varied[0]).dropna().unique())}. "
            "Give each site one value, or use it for detection only."
        )
    return groups.first().array


def _positions(labels: pd.Index, chosen: Any, what: str) -> np.ndarray:
    if chosen is None:
        return np.arange(len(labels))
    if isinstance(chosen, slice):
        raise SurveyError(f"Choose {what}s by a list of labels or a boolean mask, not a slice.")
    if hasattr(chosen, "to_series") and hasattr(chosen, "dims"):
        chosen = chosen.to_series()
    values = pd.Index(list(chosen) if pd.api.types.is_list_like(chosen) else [chosen])
    names = labels.astype(str)
    if values.dtype == bool:
        if len(values) != len(labels):
            raise SurveyError(f"The mask has {len(values):,} values for {len(labels):,} {what}s.")
        if isinstance(chosen, pd.Series) and names.isin(chosen.index).all():
            values = chosen.loc[names]
        positions = np.flatnonzero(values)
    else:
        positions = names.get_indexer(values.astype(str))
        if (positions < 0).any():
            raise SurveyError(f"The survey has no {what} {listing(values[positions < 0])}.")
        if values.has_duplicates:
            raise SurveyError(f"The {what} {listing(values[values.duplicated()])} is named twice.")
    if not len(positions):
        raise SurveyError(f"That choice leaves no {what}.")
    return positions


def _same(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    def levels(column: pd.Series) -> list[Any]:
        return [] if column.dtype.kind in "iufM" else list(as_factor(column).cat.categories)

    return set(one) == set(other) and all(
        levels(one[name]) == levels(other[name])
        and one[name].astype(object).equals(other[name].astype(object))
        for name in one
    )
