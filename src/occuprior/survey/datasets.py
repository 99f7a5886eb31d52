"""Surveys as xarray Datasets that survive NetCDF."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.errors import SurveyError
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.dispatch import read
from occuprior.survey.readers.layouts.wide import read_matrix


def coordinates(survey: SurveyData) -> xr.Coordinates:
    """Return the labels of the sites and visits."""
    return xr.Coordinates(
        {"site": survey.sites.to_numpy(object), "visit": survey.visits.to_numpy()}
    )


def labelled(values: np.ndarray | pd.Series, name: str, labels: xr.Coordinates) -> xr.DataArray:
    """Return a value for each site and visit as an array that cannot be written to."""
    values = np.asarray(values, object if values.dtype == "category" else None)
    values = values.reshape(labels.sizes["site"], labels.sizes["visit"])
    values.flags.writeable = False
    return xr.DataArray(values, labels, ("site", "visit"), name)


def to_dataset(survey: SurveyData) -> xr.Dataset:
    """Write factors as text, with gaps empty and their levels in an attribute."""
    dataset = labelled(survey.y, "y", coordinates(survey)).copy().to_dataset()
    dataset.attrs["notes"] = json.dumps(survey.notes)
    columns: list[Any] = [(("site",), *item) for item in survey.by_site.items()]
    columns += [(("site", "visit"), *item) for item in survey.by_visit.items()]
    taken = {name for _, name, _ in columns}
    for number, (dims, name, column) in enumerate(columns):
        attrs = {"column": json.dumps(name)}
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
            while name in taken:
                name += "_"
        dataset[name] = (dims, values.reshape([dataset.sizes[d] for d in dims]), attrs)
    return dataset


def from_dataset(dataset: xr.Dataset) -> SurveyData:
    """Undo `to_dataset`."""
    if "y" not in dataset or set(dataset["y"].dims) != {"site", "visit"}:
        raise SurveyError("The Dataset needs a variable 'y' with dimensions 'site' and 'visit'.")
    dataset = dataset.transpose("site", "visit", ...)
    tables: dict[Any, dict[str, Any]] = {("site",): {}, ("site", "visit"): {}}
    for key, variable in dataset.drop_vars("y").data_vars.items():
        if variable.dims == ("visit",):
            variable = variable.broadcast_like(dataset["y"])
        if variable.dims not in tables:
            raise SurveyError(f"{key!r} is not by site or by visit. Drop it from the Dataset.")
        column = pd.Series(variable.to_numpy().ravel())
        if column.dtype.kind == "M":
            column = column.dt.as_unit("us")
        if column.dtype.kind not in "iufM":
            column = column.astype("str").replace("", np.nan)
        if "levels" in variable.attrs:
            levels = json.loads(variable.attrs["levels"])
            codes = pd.Index(map(str, levels)).get_indexer(column)
            ordered = json.loads(variable.attrs["ordered"])
            column = pd.Series(pd.Categorical.from_codes(codes, levels, ordered))
        name = json.loads(variable.attrs.get("column", json.dumps(str(key))))
        tables[variable.dims][name] = column.array
    histories = read(dataset["y"].drop_vars("visit", errors="ignore"), {}, read_matrix)
    visits = pd.Index(dataset["visit"].to_numpy()) if "visit" in dataset else histories.visits
    return SurveyData(
        histories.y,
        pd.DataFrame(tables["site",], index=histories.sites),
        tables["site", "visit"],
        visits if visits.dtype.kind == "i" else visits.astype(str),
        json.loads(dataset.attrs.get("notes", "[]")),
    )
