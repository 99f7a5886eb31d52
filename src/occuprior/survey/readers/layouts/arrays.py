"""Arrays that already have a dimension for each axis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.axes import AXES, PLURALS, dims_of, shape_of
from occuprior.survey.container import SurveyData
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.joining import add_covariates, join_level
from occuprior.survey.readers.keys import Key, numbered, with_gaps
from occuprior.survey.readers.sources.files import load
from occuprior.survey.readers.table import Options
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.sites import find_sites

_OPTIONS = {"species": "by_species", "season": "season", "sample": "sample"}


def checked_histories(values: Any, options: Options, name: str = "y") -> np.ndarray:
    """Return an array of any shape as 1, 0 and NaN, or say what else it holds."""
    values = (
        np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
    )
    flat = pd.DataFrame(values.reshape(-1, values.shape[-1]))
    table = load(flat, name, options)
    return Cells(table, table.columns).detections().reshape(values.shape)


def checked_confirmations(values: Any, y: np.ndarray) -> np.ndarray:
    """Return 1 for a detection that was verified, 0 for any other visit made, and else NaN."""
    if np.shape(values) != y.shape:
        raise SurveyError(f"confirmed has the shape {np.shape(values)}, and y has {y.shape}.")
    confirmed = checked_histories(values, Options(), "confirmed") == 1
    if (wrong := confirmed & (y != 1)).any():
        where = tuple(map(int, np.argwhere(wrong)[0]))
        raise SurveyError(f"confirmed is 1 at {where}, where y has no detection. Correct one.")
    return confirmed * y


def _axes(shape: tuple[int, ...], given: Mapping[str, Any]) -> dict[str, pd.Index]:
    """Label the dimensions. An option is True, or the labels of its axis."""
    chosen = {axis: given.get(option) for axis, option in _OPTIONS.items()}
    chosen = {axis: each for axis, each in chosen.items() if each is not None and each is not False}
    dims = [axis for axis in AXES if axis in chosen or axis in ("site", "visit")]
    if len(dims) != len(shape):
        raise SurveyError(
            f"y has {len(shape)} dimensions, but the options name {listing(dims)}. Its dimensions "
            "must be (species, site, season, sample, visit), less those that it lacks. Say which "
            "it has with by_species=, season= and sample=: True, or the labels."
        )
    axes = {}
    for axis, size in zip(dims, shape, strict=True):
        named: Any = chosen.get(axis, True)
        labels = numbered(size) if named is True else pd.Index(np.ravel(named))
        if axis == "season" and labels.astype(str).str.fullmatch(r"[1-9]\d*(\.0)?").all():
            labels = labels.astype(float).astype(int)
        if len(labels) != size or labels.has_duplicates:
            raise SurveyError(f"{_OPTIONS[axis]}= must be True, or {size:,} different labels.")
        as_text = axis in ("species", "site") or labels.dtype.kind != "i"
        axes[axis] = labels.astype(str) if as_text else labels
    others = {PLURALS[axis]: len(axes[axis]) for axis in chosen}
    check_size(len(axes["site"]), len(axes["visit"]), "", **others)
    return axes


def by_label(values: Any, axes: Mapping[str, pd.Index], name: str) -> Any:
    """Put a Series, frame or DataArray in the order of these axes. Bare arrays stay as they are."""
    if isinstance(values, pd.Series | pd.DataFrame) and values.ndim == len(axes):
        indexes = [None if isinstance(each, pd.RangeIndex) else each for each in values.axes]
    elif set(getattr(values, "dims", ())) == set(axes):
        values = values.transpose(*axes)
        indexes = [values.indexes.get(axis) for axis in axes]
    else:
        return values
    values = np.asarray(values)
    for place, ((axis, ours), theirs) in enumerate(zip(axes.items(), indexes, strict=True)):
        if theirs is None or len(theirs) != len(ours):
            continue
        ours, theirs = ours.astype(str), theirs.astype(str)
        if ours.isin(theirs).all():
            values = values.take(theirs.get_indexer(ours), place)
        elif axis != "visit" and not ours.equals(numbered(len(ours)).astype(str)):
            raise SurveyError(
                f"{name!r} has the labels {listing(theirs)}, but the {PLURALS[axis]} are "
                f"{listing(ours)}. Write them alike, or give a bare array to join by position."
            )
    return values


def _by_position(survey: SurveyData, level: str, arrays: Mapping, options: Options) -> SurveyData:
    axes = {dim: survey.axes[dim] for dim in dims_of(level, survey.axes)}
    shape, columns = shape_of(list(axes), axes), {}
    for name, labelled in arrays.items():
        values = by_label(labelled, axes, name)
        if np.shape(values) != shape:
            raise SurveyError(
                f"{name!r} has the shape {np.shape(values)}, but a covariate by {level} needs "
                f"{shape}: by {listing(survey.dims(level))}."
            )
        flat = values.ravel() if isinstance(values, np.ndarray) else np.ravel(values)
        table = load(pd.DataFrame({str(name): flat}), f"the array {name!r}", options)
        columns[str(name)] = read_covariate(Cells(table, str(name)), str(name))
    return add_covariates(survey, level, columns, f"{level}_covariates")


def _with_gaps(survey: SurveyData) -> SurveyData:
    """Add the years with no survey, in order."""
    seasons = survey.axes["season"]
    codes, labels = with_gaps(Key(np.arange(len(seasons)), seasons))
    if labels.equals(seasons):
        return survey
    source = pd.Index(codes).get_indexer(range(len(labels)))

    def spread(values: np.ndarray, dims: Any, gap: float) -> np.ndarray:
        values = np.moveaxis(values, axis := list(dims).index("season"), -1)
        return np.moveaxis(np.where(source < 0, gap, values[..., source]), -1, axis)

    tables = dict(survey.tables)
    for level, table in survey.tables.items():
        if "season" in (dims := survey.dims(level)):
            cells = np.arange(len(table)).reshape(shape_of(dims, survey.axes))
            tables[level] = table.reindex(spread(cells, dims, -1).ravel())
    y, confirmed = spread(survey.y, survey.axes, np.nan), survey.confirmed
    confirmed = None if confirmed is None else spread(confirmed, survey.axes, np.nan)
    return replace(
        survey, y=y, axes={**survey.axes, "season": labels}, tables=tables, confirmed=confirmed
    )


def read_arrays(y: Any, given: dict[str, Any], options: Options) -> SurveyData:
    """Read histories with three or more dimensions. Only what has no labels joins by position."""
    known = [*_OPTIONS.values(), "confirmed", "effort", *(f"{axis}_covariates" for axis in AXES)]
    if unknown := [name for name in given if name not in known]:
        raise SurveyError(f"{unknown[0]}= is not for arrays. They take {listing(known, 30)}.")
    ids = None
    if {"site", "visit"} < set(getattr(y, "dims", ())) <= set(AXES):  # it names its own axes
        order = [axis for axis in AXES if axis in y.dims]
        if list(y.dims) != order:
            raise SurveyError(f"Put the dimensions of y in order, with y.transpose(*{order}).")
        labels = {axis: y.indexes.get(axis, True) for axis in order}
        given = {_OPTIONS[axis]: labels[axis] for axis in order if axis in _OPTIONS} | given
        ids = y.indexes.get("site")
    axes, y = _axes(np.shape(y), given), checked_histories(y, options)
    rows = load(pd.DataFrame({"y": np.zeros(len(axes["site"]))}, index=ids), "y", options)
    sites = Draft(rows, find_sites(rows), np.zeros((len(rows), 1)), [1])
    by_site = sites.finish(given.get("site_covariates"))
    survey = SurveyData(y, axes | {"site": by_site.sites}, {"site": by_site.tables["site"]})
    survey = replace(survey, unreadable=by_site.unreadable)
    if "confirmed" in given:
        marks = by_label(given["confirmed"], survey.axes, "confirmed")
        survey = replace(survey, confirmed=checked_confirmations(marks, y))
    if "effort" in given:
        survey = _by_position(survey, "visit", {"effort": given["effort"]}, options)
    for level in (each for each in AXES if each != "site" and f"{each}_covariates" in given):
        source = given[f"{level}_covariates"]
        if isinstance(source, Mapping) and level in axes and level not in source:
            survey = _by_position(survey, level, source, options)
        elif level == "visit":
            raise SurveyError("visit_covariates= must be a dict of arrays, each with its name.")
        else:
            table = load(source, f"the table of {level} covariates", options)
            survey = join_level(survey, level, table, {})
    survey = replace(survey, notes=options.notes)
    return _with_gaps(survey) if "season" in axes else survey
