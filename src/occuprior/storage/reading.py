"""Rebuild what `Writer` described, from a fixed set of kinds."""

from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.design import Design, prepare
from occuprior.errors import OccupriorError, listing
from occuprior.model import OccupancyModel
from occuprior.priors import Prior
from occuprior.results.fit import Fit
from occuprior.results.parameters import design_of, variables
from occuprior.storage.kinds import CLASSES, HOME
from occuprior.survey import Survey


def _model(designs: list, survey: Survey, given: dict, in_force: dict) -> OccupancyModel:
    """Rebuild a model, writing out as given any default prior that has changed since."""
    occupancy, detection = map(Design.from_dict, designs)
    data = prepare(survey, designs=(occupancy, detection), quiet=True)
    model, pinned = OccupancyModel.from_data(survey, data, given), {}
    for name, now in model.submodel_priors.items():
        coefficients, scales = in_force[name]
        keys = ["intercept" if flag else "slopes" for flag in design_of(data, name).intercepts]
        keys += ["sd"] * len(scales)
        pairs = zip((*coefficients, *scales), (*now.coefficients, *now.scales), strict=True)
        for key, (saved, current) in zip(keys, pairs, strict=True):
            if saved.to_dict() != current.to_dict():
                pinned[f"{name}.{key}"] = saved
    return OccupancyModel.from_data(survey, data, given | pinned) if pinned else model


def _record(kind: str, parts: dict[str, Any]) -> Any:
    cls = getattr(import_module(f"occuprior.{CLASSES[kind]}"), kind)
    if unknown := sorted(parts.keys() - {field.name for field in fields(cls)}):
        raise OccupriorError(
            f"a newer version saved its {kind}, with {listing(unknown)}. Upgrade occuprior."
        )
    return cls(**parts)


def _indexed(node: Any) -> xr.Dataset:
    stored = node.to_dataset(inherit=False).drop_encoding()
    return stored.assign_coords({k: stored[k].variable for k in stored.dims if k in stored.coords})


class Reader:
    """Decodes the contents of one file."""

    def __init__(self, tree: xr.DataTree, objects: list) -> None:
        self._tree, self._objects = tree, list[Any]()
        for item in objects:  # each refers to earlier ones only
            self._objects.append(self.decode(item))

    def _fit(self, model: OccupancyModel, place: str) -> Fit:
        top: Any = self._tree[place] if place else self._tree
        groups = {
            path: _indexed(node)
            for path, node in top.subtree_with_keys
            if path.split("/")[0] != HOME
        }
        groups.setdefault("observed_data", model.survey.y.to_dataset(name="y"))
        attrs = groups["."].attrs
        groups["."].attrs = {k: v for k, v in attrs.items() if not k.startswith("occuprior_")}
        for name, (dim, labels) in variables(model.data).items():
            if groups["posterior"][name][dim].values.tolist() != labels:
                raise ValueError(f"its draws of {name} are not those of its model")
        return Fit(model, xr.DataTree.from_dict(groups))

    def decode(self, item: Any) -> Any:
        """Return the value that some JSON stands for."""
        read = self.decode
        match item:
            case None | bool() | int() | float() | str():
                return item
            case ["prior", data]:
                return Prior.from_dict(data)
            case ["list", *items]:
                return list(map(read, items))
            case ["tuple", *items]:
                return tuple(map(read, items))
            case ["dict", *pairs]:
                return {read(key): read(value) for key, value in pairs}
            case ["items", shape, *items]:
                return np.fromiter(map(read, items), object, len(items)).reshape(shape)
            case ["numbers", shape, dtype, numbers] if np.dtype(dtype).kind in "biuf":
                return np.array(numbers, dtype).reshape(shape)
            case ["variable", name]:
                return self._tree[HOME][name].values
            case ["factor", codes, levels, ordered]:
                return pd.Categorical.from_codes(read(codes), read(levels), ordered)
            case ["column", values, str(dtype)]:
                return pd.array(read(values), dtype)
            case ["multiindex", levels, codes, names]:
                return pd.MultiIndex(read(levels), read(codes), names=read(names))
            case ["index", values, name]:
                values = read(values)
                return pd.Index(values, values.dtype, name=read(name), tupleize_cols=False)
            case ["series", frame, name]:
                return read(frame)["values"].rename(read(name))
            case ["frame", index, names, attrs, *columns]:
                parts = {j: pd.Series(c, dtype=c.dtype) for j, c in enumerate(map(read, columns))}
                index = read(index)
                frame = pd.DataFrame(parts, pd.RangeIndex(len(index)))
                frame.index, frame.columns, frame.attrs = index, read(names), read(attrs)
                return frame
            case ["dataarray", dataset, name]:
                return read(dataset)["values"].rename(name)
            case ["dataset", parts, coords, attrs]:
                return xr.Dataset(read(parts), attrs=read(attrs)).set_coords(read(coords))
            case ["object", int(place)]:
                return self._objects[place]
            case ["survey", place]:
                return Survey.from_xarray(_indexed(self._tree[place]))
            case ["model", designs, *parts]:
                return _model(designs, *map(read, parts))
            case ["fit", model, place]:
                return self._fit(read(model), place)
            case ["record", str(kind), parts] if kind in CLASSES:
                return _record(kind, read(parts))
        raise OccupriorError(f"it holds something that this version does not know: {item!r:.60}")
