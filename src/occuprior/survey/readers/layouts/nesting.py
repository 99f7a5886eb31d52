"""Which season and sample each detection column of a wide table belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.keys import (
    LONGEST_GAP,
    Key,
    combined,
    in_order,
    numbered,
    rank_within,
    split_runs,
    with_gaps,
)
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.dates import DATE, read_moments
from occuprior.survey.readers.values.visits import (
    COUNTED,
    Group,
    group_columns,
    is_year,
    name_parts,
)

#: Values of season= and sample= that point at one of the numbers in a column's name.
PLACES = {"first": 0, "last": -1}

_POOL = "season=False to take them all as visits of one season"
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_NUMBERED_SEASON = re.compile(rf"(?i)(?:{COUNTED['season']})?[ ._]?(\d{{1,9}})")


def with_plain_years(table: Table) -> Table:
    """Drop the other numbers from labels over the header, as from '1998 (Rounds 1-3)'."""
    names = {}
    for column, label in table.over.items():
        if (year := _YEAR.search(label)) and column.startswith(f"{label}."):
            words = re.findall(r"[^\W\d_]+", re.sub(r"\(.*\)", "", label))
            if len(re.findall(r"\d+", label)) > 1:
                names[column] = " ".join([year[0], *words]) + column.removeprefix(label)
    if not names:
        return table
    over = {names.get(column, column): label for column, label in table.over.items()}
    repeated = frozenset(names.get(column, column) for column in table.repeated)
    return replace(table, frame=table.frame.rename(columns=names), over=over, repeated=repeated)


def seasons_above(table: Table, columns: list[str]) -> Group | None:
    """Return the numbered columns under labels that are words, such as Wet and Dry."""
    found = [c for c in columns if c in table.over and re.search(r"\d$", c)]
    labels = {table.over[column] for column in found}
    if len(labels) < 2 or any(re.search(r"\d", label) for label in labels):
        return None
    headings = [column.removeprefix(f"{table.over[column]}.") for column in found]
    if len(group_columns(headings)) > 1 or headings == found:
        return None
    return Group("", "", list(enumerate(found, 1)))


def _key(values: Sequence[Any]) -> Key:
    """Sort numbers, and keep names in their order."""
    codes, labels = pd.factorize(np.array(values), sort=not isinstance(values[0], str))
    return Key(codes, pd.Index(labels))


def split_visits(draft: Draft, runs: dict[str, Any], seasons: Any) -> None:
    """Cut a flat run of visits into seasons, and then into samples, by the number in each."""
    for axis, counts in runs.items():
        if not draft.ordered:
            raise SurveyError(f"Totals cannot be cut into {axis}s. Give a row for each {axis}.")
        if not draft.aligned:
            raise SurveyError(
                f"{draft.table.name}: visits are numbered within each site, and the sites differ, "
                f"so counts cannot say which belong to a {axis}. Give {axis}= a column"
                + (", or 'year'." if axis == "season" else ".")
            )
        draft.keys[axis], draft.keys["visit"] = split_runs(draft.visit_key, list(counts), axis)
    if seasons is not None:
        draft.keys["season"] = name_seasons(draft.keys["season"], seasons)


def name_seasons(found: Key, names: Any) -> Key:
    """Give seasons that are only counted the names that the user lists, and their gaps."""
    labels = pd.Index(as_list(names))
    if len(labels) != len(found.labels) or labels.has_duplicates:
        raise SurveyError(
            f"seasons= must give {len(found.labels):,} different names, one for each."
        )
    return with_gaps(Key(found.codes, labels if labels.dtype.kind == "i" else labels.astype(str)))


def _listed_seasons(found: Key, listed: Any) -> Key:
    """Apply seasons=, which lists the seasons in their order, or else gives them new names."""
    if listed is None:
        return with_gaps(found)
    if {*map(key, as_list(listed))} & {*map(key, found.labels)}:
        return in_order(found, listed)
    return name_seasons(found, listed)


def _full_years(numbers: list[int]) -> list[int]:
    return [number + (1900 if number >= 69 else 2000) for number in numbers]


def _season_numbers(texts: Sequence[str]) -> list[int]:
    """Read numbers. Two digits that run from 99 to 00 are years."""
    numbers = [int(text) for text in texts]
    years = _full_years(numbers)
    turns = all(len(text) == 2 for text in texts) and np.ptp(years) < np.ptp(numbers)
    return years if turns else numbers


def _counted_from_one(outer: Sequence[Any], visits: Sequence[int]) -> bool:
    """Say whether the visits of each season are 1, 2, …, as months and days of the year are not."""
    runs = defaultdict(list)
    for season, visit in zip(outer, visits, strict=True):
        runs[season].append(visit)
    return all(sorted(run) == list(range(1, len(run) + 1)) for run in runs.values())


@dataclass
class Nesting:
    """A table, and what the user said about the numbers in the names of its columns.

    `season` and `sample` are None, False, True or one of `PLACES`.
    """

    table: Table
    season: Any = None
    sample: Any = None
    seasons: Any = None

    def read(self, given: Group, listed: bool) -> tuple[Group, dict[str, Key]]:
        """Return the columns, and their keys unless they are plain visits in their order.

        Columns are `listed` if the user named each of them, in an order that is then kept.
        """
        group = given
        if not listed:  # tables that are joined by position follow this one
            places = {column: place for place, column in enumerate(self.table.columns)}
            group = replace(group, members=sorted(group.members, key=lambda m: places[m[1]]))
        if not self.table.headed:
            found = {}
        elif group.depth > 1:
            found = self._several_numbers(group)
        elif len({self.table.over.get(column) for column in group.columns} - {None}) > 1:
            found = self._labels_above(group)
        elif all(isinstance(label, int) for label in group.labels):
            found = self._one_number(group)
        else:
            found = self._dates(group)
        self.check_asked(found, str(group))
        if group.depth > 1 and "season" in found and not listed:
            self._check_none_left(group, found["season"])
        return (group, self._keys(found, listed, group)) if found else (given, {})

    def check_asked(self, found: dict[str, Any], names: str) -> None:
        """Refuse to go on without an axis that the user asked for."""
        for axis in ("season", "sample"):
            if getattr(self, axis) and axis not in found:
                raise SurveyError(
                    f"{self.table.name}: no column holds the {axis}, and nor do the names {names}. "
                    f"Give {axis}= its column, or the visits in each, as in {axis}=[3, 3]."
                )

    def _check_none_left(self, group: Group, seasons: list[int]) -> None:
        """Refuse to take det2019, beside det2018_1 and det2018_2, for a covariate."""
        alike = group_columns(self.table.columns).get(group.stem.lower())
        for label, column in alike.members if alike else ():
            if is_year(label) and label not in seasons:
                raise SurveyError(
                    f"{self.table.name}: {column!r} has a year but no visit, unlike {group}. Add "
                    "the visit to its name, or list the columns to use in detections=."
                )

    def _keys(self, found: dict[str, list[Any]], listed: bool, group: Group) -> dict[str, Key]:
        """Turn the season, sample and visit of each column into keys."""
        keys = {axis: _key(values) for axis, values in found.items()}
        if self.season is False and "season" in keys:
            inner = "sample" if "sample" in keys else "visit"
            keys[inner] = _key(combined(keys.pop("season"), keys[inner]).tolist())
            keys[inner] = Key(keys[inner].codes, numbered(len(keys[inner].labels)))
        if self.season is False and listed and "sample" not in keys:
            keys["visit"] = _key(range(1, len(found["visit"]) + 1))
        if len(keys) == 1 and all(column.startswith("y.") for column in group.columns):
            # What follows y. is the label of a visit, as `to_wide` writes it.
            names = pd.Index(group.columns)[np.argsort(keys["visit"].codes)].str[2:]
            labels = names.astype(int) if names.str.isdigit().all() else names
            keys["visit"] = Key(keys["visit"].codes, labels)
        if "season" in keys:
            self.table.options.note(
                f"The seasons {listing(keys['season'].labels, 30)} were taken from the headings of "
                f"{group}."
            )
            keys["season"] = _listed_seasons(keys["season"], self.seasons)
        return keys

    def _unsettled(self, group: Group, problem: str, cure: str) -> SurveyError:
        return SurveyError(
            f"{self.table.name}: the columns {listing(group.columns, 6)} {problem}. "
            f"Give {cure}, or {_POOL}."
        )

    def _several_numbers(self, group: Group) -> dict[str, list[Any]]:
        """Read names such as rail2017_1, Day.1_2015 and sample2_pcr1."""
        written = list(zip(*(name_parts(c, group.depth)[0] for c in group.columns), strict=True))
        words = name_parts(group.columns[0], group.depth)[1]
        free, found = list(range(group.depth)), dict[str, list[Any]]()

        def marked(axis: str) -> list[int]:
            word = rf"(?i)(?<![^\W\d_])({COUNTED[axis]})$"
            return [place for place in free if re.search(word, words[place])]

        years = [place for place in free if all(is_year(int(text)) for text in written[place])]
        # Bare numbers over the visits are seasons, unless the user asks for samples.
        above = [0] if self.table.over.get(group.columns[0], "").isdigit() else []
        places = {
            "season": years or marked("season") or ([] if self.sample else above),
            "sample": (marked("sample") or above) if self.sample else [],
        }
        for axis, said in (("season", self.season), ("sample", self.sample)):
            stated = [place for place in places[axis] if place in free]
            if said in PLACES:
                stated = [free[PLACES[said]]]
            elif said and not stated and marked("visit")[-1:] == [group.depth - 1]:
                stated = free[:1]  # as in s1_v2
            if len(stated) == 1 and len(free) > 1:
                free.remove(stated[0])
                found[axis] = _season_numbers(written[stated[0]])
        unplaced = any(getattr(self, axis) and axis not in found for axis in ("season", "sample"))
        if len(free) > 1 and (unplaced or self.season is not False):
            raise self._unsettled(
                group,
                f"have {group.depth} numbers in their names",
                "season='first' or 'last' to say which is the season, sample='first' or 'last' "
                "for a sample, detections= to choose some of them",
            )
        if len(free) > 1:
            outer = combined(*map(_key, found.values())) + np.zeros(len(group.members), int)
            return found | {"visit": list(rank_within(np.arange(len(outer)), outer).codes + 1)}
        found["visit"] = [int(text) for text in written[free[0]]]
        if self.season is None and years and not self._start_anew(found):
            raise self._unsettled(
                group,
                "hold years, but not visits that are counted from 1 in each",
                "season=True if each year is a season, the visits in each as in season=[3, 3]",
            )
        return found

    @staticmethod
    def _start_anew(found: dict[str, list[Any]]) -> bool:
        """Say whether every year has a visit 1. The months of one winter do not."""
        firsts = pd.Series(found["visit"]).groupby(np.array(found["season"])).min()
        return bool((firsts == 1).all())

    def _labels_above(self, group: Group) -> dict[str, list[Any]]:
        """Read visits that are numbered straight through, under labels that divide them."""
        labels = [self.table.over.get(column, "") for column in group.columns]
        matches = [_YEAR.search(label) or _NUMBERED_SEASON.fullmatch(label) for label in labels]
        numbers = [int(match[match.lastindex or 0]) for match in matches if match]
        runs = pd.factorize(np.array(labels))[0]
        stated = len(numbers) == len(labels) and len(set(numbers)) == len(set(labels))
        if not (self.season or self.sample):
            if self.season is False:
                return {}
            if not stated:
                raise self._unsettled(
                    group,
                    f"stand under the labels {listing(dict.fromkeys(labels))}",
                    "season=True if those are seasons in their order, sample=True if samples",
                )
        axis = "sample" if self.sample and not self.season else "season"
        visits = rank_within(np.arange(len(runs)), runs).codes + 1
        return {axis: numbers if stated else labels, "visit": visits.tolist()}

    def _one_number(self, group: Group) -> dict[str, list[Any]]:
        """Read names such as y2017, and such as det991, where season and visit run together."""
        if not group.stem and group.columns != list(map(str, group.labels)):
            return {}  # columns with nothing in common, which the user listed
        digits = [re.findall(r"\d+", column)[-1] for column in group.columns]
        for width in (2, 1) if len(set(map(len, digits))) == 1 else ():
            outer, visits = [d[:-width] for d in digits], [int(d[-width:]) for d in digits]
            if not 1 < len(set(outer)) < len(outer) or not _counted_from_one(outer, visits):
                continue
            if len(outer[0]) == 3 or "last" in (self.season, self.sample):
                break
            numbers = [int(text) for text in outer]
            if self.sample and not self.season:
                return {"sample": numbers, "visit": visits}
            short = len(outer[0]) == 2
            # 991, 992, 001 can only be years, but 171, 172, 181 may be days of the year.
            stated = all(map(is_year, numbers)) or (short and min(numbers) < 10)
            if self.season is None and not stated:
                raise self._unsettled(
                    group,
                    "may be numbered by season and visit",
                    "season=True if they are, sample=True if by sample and visit",
                )
            if self.season is False and not stated:
                return {}
            return {"season": _full_years(numbers) if short else numbers, "visit": visits}
        if len(group.members) > 1 and all(map(is_year, group.labels)):
            if self.season is None:
                raise self._unsettled(
                    group, "are named after years", "season=True for seasons of one visit each"
                )
            return {"season": group.labels, "visit": [1] * len(group.labels)} if self.season else {}
        return {}

    def _dates(self, group: Group) -> dict[str, list[Any]]:
        """Read headings that are dates, which hold seasons if the user says so."""
        labels = [str(label) for label in group.labels]
        if self.season is False or not all(re.fullmatch(DATE, label) for label in labels):
            return {}
        frame = pd.DataFrame({"heading": labels}, dtype="str")
        headings = Table(frame, f"the header of {self.table.name}", self.table.options, False)
        dates = read_moments(headings, "heading").datetimes().astype("datetime64[s]")
        if self.season:
            years = dates.astype("datetime64[Y]").astype(int) + 1970
            visits = rank_within(dates.astype(int), years).codes + 1
            return {"season": years.tolist(), "visit": visits.tolist()}
        if (np.diff(np.sort(dates)) > np.timedelta64(LONGEST_GAP, "s")).any():
            raise self._unsettled(
                group,
                "are dates with a gap of over six months",
                "season='year', the visits in each season as in season=[3, 3]",
            )
        return {}
