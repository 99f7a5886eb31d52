"""Surveys as xarray Datasets that survive NetCDF."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.errors import SurveyError, listing
from occuprior.survey.axes import AXES, LEVELS, dims_of
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.layouts.arrays import checked_confirmations, checked_histories
from occuprior.survey.readers.table import Options

_SAID = ("notes", "unreadable", "rows")  # what the reader had to say, kept as JSON


def coordinates(survey: SurveyData) -> xr.Coordinates:
    """Return the labels of every axis."""
    return xr.Coordinates(
        {
            axis: labels.to_numpy(object if axis in ("site", "species") else None)
            for axis, labels in survey.axes.items()
        }
    )


def labelled(values: Any, name: str, dims: Sequence[str], labels: xr.Coordinates) -> xr.DataArray:
    """Return a value for each cell of a grid, as an array that cannot be written to."""
    values = np.asarray(values, object if values.dtype == "category" else None)
    values = values.reshape([labels.sizes[dim] for dim in dims])
    values.flags.writeable = False
    if len(dims) < len(labels):
        labels = labels.to_dataset().drop_dims([d for d in labels.dims if d not in dims]).coords
    return xr.DataArray(values, labels, dims, name)


def to_dataset(survey: SurveyData) -> xr.Dataset:
    """Write factors as text, with gaps empty and their levels in an attribute."""
    dataset = labelled(survey.y, "y", list(survey.axes), coordinates(survey)).copy().to_dataset()
    dataset.attrs.update({name: json.dumps(getattr(survey, name)) for name in _SAID})
    if survey.confirmed is not None:
        dataset["confirmed"] = list(survey.axes), survey.confirmed.copy()
    for number, (name, level) in enumerate(survey.levels.items()):
        column, dims, attrs = survey.tables[level][name], survey.dims(level), {}
        attrs["column"] = json.dumps(name)
        if column.dtype.kind in "iufM":
            values = column.to_numpy(copy=True)
        else:
            factor = pd.Categorical(column)
            values = np.array([*map(str, factor.categories), ""], object)[factor.codes]
            if column.dtype == "category":
                attrs["levels"] = json.dumps(factor.categories.tolist(), default=str)
                attrs["ordered"] = json.dumps(bool(factor.ordered))
        # NetCDF allows fewer names than a spreadsheet does.
        if name in dataset.variables or not re.fullmatch(r"[A-Za-z][\w.]{0,200}", name, re.ASCII):
            name = f"covariate_{number}"
            while name in survey.levels:
                name += "_"
        dataset[name] = (dims, values.reshape([dataset.sizes[d] for d in dims]), attrs)
    return dataset


def _column(variable: xr.DataArray) -> Any:
    column = pd.Series(variable.to_numpy().ravel())
    if column.dtype.kind == "M":
        column = column.dt.as_unit("us")
    if column.dtype.kind not in "iufM":
        column = column.astype("str").replace("", np.nan)
    if "levels" not in variable.attrs:
        return column.array
    levels = json.loads(variable.attrs["levels"])
    codes = pd.Index(map(str, levels)).get_indexer(column)
    return pd.Categorical.from_codes(codes, levels, json.loads(variable.attrs["ordered"]))


def _labels(dataset: xr.Dataset, axis: str) -> pd.Index:
    numbered = np.arange(1, dataset.sizes[axis] + 1)
    labels = pd.Index(dataset[axis].to_numpy() if axis in dataset.coords else numbered)
    if labels.dtype.kind != "i" or axis in ("site", "species"):
        labels = labels.astype(str)
    if labels.has_duplicates:
        raise SurveyError(
            f"The {axis} {listing(labels[labels.duplicated()])} appears more than once."
        )
    return labels


def from_dataset(dataset: xr.Dataset) -> SurveyData:
    """Undo `to_dataset`."""
    if "y" not in dataset or not {"site", "visit"} <= set(dataset["y"].dims) <= set(AXES):
        raise SurveyError(
            "The Dataset needs a variable 'y' with dimensions 'site' and 'visit', and perhaps "
            "'species', 'season' and 'sample'."
        )
    axes = {axis: _labels(dataset, axis) for axis in AXES if axis in dataset["y"].dims}
    dataset = dataset.transpose(*axes, ...)
    y, confirmed = checked_histories(dataset["y"].to_numpy(), Options()), None
    tables: dict[str, dict[str, Any]] = {level: {} for level in axes}
    for key, variable in dataset.drop_vars("y").data_vars.items():
        if key == "confirmed" and "column" not in variable.attrs and variable.shape == y.shape:
            confirmed = checked_confirmations(variable.to_numpy(), y)
            continue
        fits = (
            each for each in LEVELS if each in axes and {*variable.dims} <= {*dims_of(each, axes)}
        )
        if not variable.dims or (level := next(fits, None)) is None:
            raise SurveyError(f"{key!r} is not by site or by visit. Drop it from the Dataset.")
        sizes = {dim: len(axes[dim]) for dim in dims_of(level, axes)}
        name = json.loads(variable.attrs.get("column", json.dumps(str(key))))
        tables[level][name] = _column(xr.DataArray(variable.variable.set_dims(sizes)))
    said = {name: json.loads(dataset.attrs[name]) for name in _SAID if name in dataset.attrs}
    return SurveyData(y, axes, tables, confirmed=confirmed, **said)
