"""The Survey container."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from occuprior.display import Block, Displayed
from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.levels import as_factor

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Survey(Displayed):
    """Detection histories with their site and visit covariates. It never changes.

    Make one with `read_survey`, `simulate` or a ``from_`` method.
    """

    def __init__(
        self,
        y: np.ndarray,
        by_site: pd.DataFrame,
        by_visit: Mapping[str, Any],
        visits: pd.Index,
        notes: Iterable[str] = (),
    ) -> None:
        self._y = np.array(y, dtype=float, order="C")
        self._by_site = by_site.rename_axis("site").copy()
        self._y.flags.writeable = False
        self._by_visit = pd.DataFrame(dict(by_visit), index=pd.RangeIndex(self._y.size))
        for name, dtype in self._by_visit.dtypes.items():
            if dtype.kind in "iuO" and dtype != "category":
                v = self._by_visit[name]
                self._by_visit[name] = as_factor(v) if dtype.kind == "O" else v.astype(float)
        self._visits = visits.rename("visit")
        self._notes = tuple(notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Survey, (self._y, self._by_site, dict(self._by_visit), self._visits, self._notes)

    @cached_property
    def _coordinates(self) -> xr.Coordinates:
        import xarray as xr

        return xr.Coordinates(
            {"site": self.sites.to_numpy(object), "visit": self._visits.to_numpy()}
        )

    def _labelled(self, values: np.ndarray, name: str) -> xr.DataArray:
        import xarray as xr

        values = values.reshape(self._y.shape)
        values.flags.writeable = False
        return xr.DataArray(values, self._coordinates, ("site", "visit"), name)

    @property
    def y(self) -> xr.DataArray:
        """Histories by site and visit: 1 detected, 0 not detected, NaN not surveyed."""
        return self._labelled(self._y, "y")

    @property
    def sites(self) -> pd.Index:
        """Site IDs, as text."""
        return self._by_site.index.copy()

    @property
    def visits(self) -> pd.Index:
        """Visit labels."""
        return self._visits.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader had to interpret, and whether the survey is simulated."""
        return self._notes

    @property
    def site_covariates(self) -> pd.DataFrame:
        """A table with a row per site, indexed by ID."""
        return self._by_site.copy()

    @property
    def visit_covariates(self) -> Mapping[str, xr.DataArray]:
        """Covariates that change between visits, each by site and visit."""
        return MappingProxyType(
            {
                name: self._labelled(np.asarray(v, object if v.dtype == "category" else None), name)
                for name, v in self._by_visit.items()
            }
        )

    def _known(self, columns: Iterable[str] | None, default: Iterable[str]) -> list[str]:
        known = [*self._by_site, *self._by_visit]
        names = [columns] if isinstance(columns, str) else default if columns is None else columns
        names = list(names)
        for name in names:
            if name not in known:
                raise SurveyError(
                    f"The survey has no covariate {name!r}.{suggest(str(name), known)} "
                    f"It has: {listing(known, 30) or 'none'}."
                )
        return names

    def site_table(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Return a row per site, with the named covariates (all site covariates by default).

        A visit covariate may be named if it has one value at each site. If it has not, the
        error names the site.
        """
        table = {}
        for name in self._known(columns, self._by_site):
            if name in self._by_site:
                table[name] = self._by_site[name].array
            else:
                rows = np.arange(self._y.size) // self._y.shape[1]
                table[name] = one_per_site(self._by_visit[name], rows, self.sites)
        return pd.DataFrame(table, index=self.sites)

    def visit_table(self, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Return a row per site and visit, surveyed or not, in the order of ``y.values.ravel()``.

        It holds the named site and visit covariates (all by default), factors as Categorical.
        """
        table = {}
        for name in self._known(columns, [*self._by_site, *self._by_visit]):
            if name in self._by_visit:
                table[name] = self._by_visit[name].array
            else:
                column = self._by_site[name]
                column = as_factor(column) if column.dtype == "str" else column
                table[name] = column.array.repeat(self._y.shape[1])
        return pd.DataFrame(table, index=pd.RangeIndex(self._y.size))

    def subset(self, sites: Any = None, visits: Any = None) -> Survey:
        """Keep some sites or visits, given by ID or label, or as a boolean mask."""
        rows = _positions(self.sites, sites, "site")
        columns = _positions(self._visits, visits, "visit")
        cells = (rows[:, None] * self._y.shape[1] + columns).ravel()
        return Survey(
            self._y[np.ix_(rows, columns)],
            self._by_site.iloc[rows],
            self._by_visit.iloc[cells].reset_index(drop=True),
            self._visits[columns],
            self._notes,
        )

    def with_detections(self, y: Any) -> Survey:
        """Return the same sites, visits and covariates with other histories."""
        if hasattr(y, "dims") and set(y.dims) == {"site", "visit"}:
            y = y.transpose("site", "visit")
        other = Survey.from_arrays(y)
        if other._y.shape != self._y.shape:
            raise SurveyError(f"The histories have shape {other._y.shape}, not {self._y.shape}.")
        if "site" in getattr(y, "coords", ()):
            other = other.subset(self.sites)
        return Survey(other._y, self._by_site, self._by_visit, self._visits, self._notes)

    def equals(self, other: object) -> bool:
        """Say whether IDs, visit labels, histories and covariates are all the same."""
        return (
            isinstance(other, Survey)
            and self.sites.equals(other.sites)
            and self._visits.equals(other._visits)
            and np.array_equal(self._y, other._y, equal_nan=True)
            and _same(self._by_site, other._by_site)
            and _same(self._by_visit, other._by_visit)
        )

    def to_xarray(self) -> xr.Dataset:
        """Return a Dataset that `from_xarray` reads back without loss, also through NetCDF."""
        from occuprior.survey.datasets import to_dataset

        return to_dataset(self)

    @staticmethod
    def from_xarray(dataset: xr.Dataset) -> Survey:
        """Read a Dataset with ``y`` by site and visit; its other variables are covariates."""
        from occuprior.survey.datasets import from_dataset

        return from_dataset(dataset)

    @staticmethod
    def from_wide(frame: Any, **options: Any) -> Survey:
        """Read a table with a row per site: ``site``, covariates, ``y.1``, …, ``date.1``, ….

        It takes the options of `read_survey`, such as ``site=`` and ``detections=``.

        Examples
        --------
        >>> Survey.from_wide({"site": ["A", "B"], "y.1": [1, 0], "y.2": [0, 0]}).y.shape
        (2, 2)
        """
        from occuprior.survey.readers.dispatch import read, read_wide

        return read(frame, options, read_wide)

    @staticmethod
    def from_long(frame: Any, **options: Any) -> Survey:
        """Read a table with a row per visit.

        A column with one value at each site becomes a site covariate, any other a visit covariate.

        Parameters
        ----------
        site, visit, detected
            The columns, where their names are unusual. Dated visits are numbered within each site.
        species, species_column
            The species to keep, and the column that names it.

        Examples
        --------
        >>> Survey.from_long({"site": ["A", "A"], "visit": [1, 2], "seen": [0, 1]}).y.shape
        (1, 2)
        """
        from occuprior.survey.readers.dispatch import read, read_long

        return read(frame, options, read_long)

    @staticmethod
    def from_arrays(
        y: Any, site_covariates: Any = None, visit_covariates: Any = None, **options: Any
    ) -> Survey:
        """Build a survey from histories by site and visit, a table, and a dict of arrays like `y`.

        Frames with site IDs in their index are joined by ID, and anything else by position.

        Examples
        --------
        >>> Survey.from_arrays([[1, 0], [0, None]], {"forest": [0.2, 0.7]}).y.shape
        (2, 2)
        """
        from occuprior.survey.readers.dispatch import read, read_matrix

        joined = {"site_covariates": site_covariates, "visit_covariates": visit_covariates}
        return read(y, options | joined, read_matrix)

    @staticmethod
    def from_records(
        records: Any, deployments: Any, species: Any = None, occasion: Any = None, **options: Any
    ) -> Survey:
        """Turn camera or recorder records into histories, with ``effort`` in days.

        Parameters
        ----------
        records, deployments
            Frames or files, with the column names of camtrapR, Camtrap DP or the like.
        species, occasion
            One name or several to pool; the length of an occasion, as "7D", "12h" or days.
        start
            Where occasion 1 begins: each "site"'s first set-up, the "survey"'s, or a date.
        timezone
            The zone of those times that give none.
        site, time, species_column, setup, retrieval
            The columns, where their names are unusual.

        Examples
        --------
        >>> records = {"site": ["A"], "species": ["fox"], "date": ["2024-05-09"]}
        >>> deployments = {"site": ["A"], "start": ["2024-05-01"], "end": ["2024-05-14"]}
        >>> Survey.from_records(records, deployments, "fox", "7D").y.values
        array([[0., 1.]])
        """
        from occuprior.survey.readers.dispatch import read

        return read(
            records, dict(options, deployments=deployments, species=species, occasion=occasion)
        )

    def to_wide(self) -> pd.DataFrame:
        """Return a table with a row per site, which `from_wide` reads back."""
        from occuprior.survey.export import wide_table

        return wide_table(self)

    def to_long(self) -> pd.DataFrame:
        """Return a table with a row per site and visit, which `from_long` reads back."""
        from occuprior.survey.export import long_table

        return long_table(self)

    def to_csv(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the wide table, with text marked to stay text, also in a spreadsheet.

        Parameters
        ----------
        path : str, Path or open file
            A table that `to_csv` wrote earlier is replaced once the new one is complete.
        overwrite : bool
            Replace any other file too.
        """
        from occuprior.survey.export import write_csv

        write_csv(self, path, overwrite)

    def summary(self) -> pd.Series:
        """Count sites, visits, detections and gaps. Naive occupancy is among surveyed sites."""
        made, found = (~np.isnan(self._y)).sum(1), (self._y == 1).sum(1)
        surveyed, detected = int((made > 0).sum()), int((found > 0).sum())
        counts = {
            "sites": len(made),
            "sites surveyed": surveyed,
            "visits made": int(made.sum()),
            "visits not made": self._y.size - int(made.sum()),
            "detections": int(found.sum()),
            "sites with a detection": detected,
            "sites with repeat detections": int((found > 1).sum()),
            "naive occupancy": detected / surveyed if surveyed else np.nan,
        }
        return pd.Series(counts, dtype=object)

    def plot(self, ax: Axes | None = None, sort: bool = True) -> Figure:
        """Draw the histories, with the most often detected sites on top unless ``sort=False``."""
        from occuprior.plots.histories import plot_histories

        return plot_histories(pd.DataFrame(self._y, self.sites, self._visits), ax=ax, sort=sort)

    def _blocks(self) -> Sequence[Block]:
        from occuprior.survey.description import describe

        return describe(self)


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
