"""A survey in the making, and the covariates that are joined to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError, listing
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.sources.files import File, load
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.sites import Sites, align, find_sites
from occuprior.survey.readers.values.visits import Group, group_columns

# Numbered names of this kind are different variables, not one variable on different visits.
_NUMBERED_VARIABLES = re.compile(r"x|z|bio|bioclim|pca?|axis|cov|var|band|column|unnamed")


@dataclass
class Draft:
    """A survey that is still gathering its covariates."""

    table: Table
    sites: Sites
    y: np.ndarray
    visits: list[Any]
    by_site: dict[str, Any] = field(default_factory=dict)
    by_visit: dict[str, Any] = field(default_factory=dict)
    joint: str = "."

    def add(self, into: dict[str, Any], name: str, values: Any, source: Table) -> None:
        """Add a covariate under a name that is still free."""
        if name in self.by_site or name in self.by_visit:
            raise SurveyError(f"{source.name}: there is already a covariate {name!r}. Rename one.")
        into[name] = values

    def add_columns(
        self, table: Table, columns: list[str], rows: np.ndarray | None = None, fixed: Any = ()
    ) -> None:
        """Add covariates: by visit where their names say so, unless they are `fixed`."""
        used: set[str] = set()
        for group in group_columns([c for c in columns if c not in fixed]).values():
            if self._by_visit(table, group):
                self._add_group(table, group, rows)
                used.update(group.columns)
        for column in columns:
            if column not in used:
                values = read_covariate(Cells(table, column), column)
                values = values if rows is None else take(values, rows, allow_fill=True)
                self.add(self.by_site, column, values, table)

    def _by_visit(self, table: Table, group: Group) -> bool:
        labels, visits = set(group.labels), set(self.visits)
        variables = _NUMBERED_VARIABLES.fullmatch(key(group.stem))
        alike = group.joint == self.joint != ""
        if not group.stem or (variables and not (alike and labels == visits)):
            return False
        if labels == visits:
            return len(visits) > 1 or alike
        if len(labels) > 1 and labels < visits and alike:
            table.options.warn(
                f"{table.name}: {group.stem!r} has no column for visit "
                f"{listing(v for v in self.visits if v not in labels)}, so it is missing there."
            )
            return True
        if len(labels & visits) > 1:
            table.options.note(
                f"{group} were read as site covariates: they do not match the {len(visits)} visits."
            )
        return False

    def _add_group(self, table: Table, group: Group, rows: np.ndarray | None) -> None:
        group.check(table)
        values = read_covariate(Cells(table, group.columns), group.stem)
        if rows is not None or group.labels != self.visits:
            rows = (np.arange(len(table)) if rows is None else rows)[:, None]
            columns = pd.Index(group.labels).get_indexer(self.visits)
            cells = np.where((rows < 0) | (columns < 0), -1, rows * len(group.members) + columns)
            values = take(values, cells.ravel(), allow_fill=True)
        self.add(self.by_visit, group.stem, values, table)

    def _rows_of(self, table: Table) -> tuple[list[str], np.ndarray]:
        named = self.table.headed and table.headed and self.sites.columns[:1] != ("",)
        same = table.find(map(key, self.sites.columns[:1])) if named else None
        theirs = find_sites(table, same, self.sites)
        rows = align(self.table, self.sites, table, theirs)
        if theirs.real and not self.sites.real:
            self.sites = theirs
        return [column for column in table.columns if column not in theirs.columns], rows

    def _add_matrix(self, name: str, table: Table) -> None:
        columns, rows = self._rows_of(table)
        groups = group_columns(columns).values() if table.headed else ()
        fitting = [group for group in groups if set(self.visits) <= set(group.labels)]
        fitting = [group for group in fitting if key(group.stem) == key(name)] or fitting
        if len(fitting) == 1:
            members = fitting[0].members
        elif len(columns) == len(self.visits):
            ordered = [group.columns for group in groups if len(group.members) == len(columns)]
            if set(columns) == set(map(str, self.visits)):
                ordered = [list(map(str, self.visits))]
            members = list(zip(self.visits, [*ordered, columns][0], strict=True))
        else:
            raise SurveyError(
                f"{table.name} has {len(columns)} columns for {name!r} ({listing(columns)}), but "
                f"there are {len(self.visits)} visits. Give it one column for each."
            )
        self._add_group(table, Group(name, members=members), rows)

    def finish(
        self,
        site_covariates: Any = None,
        visit_covariates: Any = None,
        effort: Any = None,
        book: File | None = None,
    ) -> SurveyData:
        """Join the covariates that come separately, and build the survey."""
        options = self.table.options
        matrices = {} if effort is None else {"effort": effort}
        if isinstance(visit_covariates, Mapping):
            matrices, visit_covariates = {**visit_covariates, **matrices}, None
        for name, sources in (("site", site_covariates), ("visit", visit_covariates)):
            for source in sources if isinstance(sources, list) else [sources]:
                if source is None or (hasattr(source, "keys") and not len(source.keys())):
                    continue
                table = load(source, f"the table of {name} covariates", options, book)
                if not table.headed:
                    raise SurveyError(
                        f"{table.name} has no column names. Add a header; or, for a column per "
                        "visit, name the covariate: visit_covariates={'wind': ...}."
                    )
                columns, rows = self._rows_of(table)
                before = len(self.by_visit)
                self.add_columns(table, columns, rows, columns if name == "site" else ())
                if name == "visit" and len(self.by_visit) == before:
                    raise SurveyError(
                        f"{table.name} has no columns like wind.1, wind.2, … for the "
                        f"{len(self.visits)} visits. Give a table with a row per site and a column "
                        "per visit, as in visit_covariates={'wind': ...}."
                    )
        for name, source in matrices.items():
            self._add_matrix(str(name), load(source, f"the table of {name!r}", options, book))
        known = [*self.by_site, *self.by_visit]
        if unknown := [n for n in as_list(options.factors) if key(n) not in map(key, known)]:
            raise SurveyError(
                f"factors= names {unknown[0]!r}, but the covariates are {listing(known, 30)}."
            )
        by_site = pd.DataFrame(self.by_site, index=self.sites.labels)
        return SurveyData(self.y, by_site, self.by_visit, pd.Index(self.visits), options.notes)
