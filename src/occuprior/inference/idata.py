"""Label the draws of any model as `pm.sample` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import (
    coords_and_dims_for_inferencedata,
    dict_to_dataset,
    find_constants,
    find_observations,
)

from occuprior.arrays import Array


def to_idata(model: pm.Model, values: Mapping[str, Array], attrs: Mapping[str, Any]) -> xr.DataTree:
    """Return ArviZ data with the model's dims and data. Values are shaped (chain, draw, ...)."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    labels = {"coords": coords, "dims": dims, "inference_library": pm}
    groups = {"posterior": dict_to_dataset(dict(values), attrs=dict(attrs), **labels)}
    known = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    for group, data in known.items():
        if data:
            groups[group] = dict_to_dataset(data, sample_dims=[], **labels)
    return xr.DataTree.from_dict(groups)


def elements(variable: xr.DataArray) -> dict[str, Array]:
    """Return the draws of each element of a variable, named as ``az.summary`` names them."""
    variable = variable.transpose("chain", "draw", ...)
    labels = [variable[dim].values for dim in variable.dims[2:]]
    found = {}
    for index in np.ndindex(variable.shape[2:]):
        place = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
        name = f"{variable.name}[{place}]" if index else str(variable.name)
        while name in found:  # labels may repeat
            name += "'"
        found[name] = variable.values[:, :, *index]
    return found
