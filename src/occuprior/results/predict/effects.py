"""Effect curves and contrasts, on the natural scale and in the covariates' own units."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import OccupriorError
from occuprior.results.posterior import Posterior
from occuprior.results.predict.conditions import Conditions, check_names, read_at, variables_of
from occuprior.results.predict.predictor import Predictor
from occuprior.results.summaries import COLUMNS, interval_levels, summarise
from occuprior.results.units import quantity
from occuprior.specification import Specification

POINTS = 100

#: From a submodel, its rows and the groupings held at the typical group, to columns of results.
type Estimate = Callable[[str, pd.DataFrame, list[str]], Mapping[str, np.ndarray]]


def _listed(name: str, values: Any) -> list[Any]:
    found = list(values) if pd.api.types.is_list_like(values) else [values]
    if not found or not all(pd.api.types.is_scalar(v) and pd.notna(v) for v in found):
        raise OccupriorError(f"The values of {name!r} must be a list of numbers or levels.")
    return list(dict.fromkeys(found))


def _checked_at(at: Any, conditions: Conditions, varied: list[str]) -> dict[str, Any]:
    at, design = read_at(at), conditions.design
    check_names(list(at), design.variables, f"The {design.submodel} formula")
    if both := [name for name in varied if name in at]:
        raise OccupriorError(f"{both[0]!r} cannot both vary and be held by at=.")
    return at


def _varied(model: Specification, covariate: Any, values: Any, by: Any) -> dict[str, Any]:
    """Return the covariate, then those that tell its curves apart, with any values given."""
    if not isinstance(covariate, str):
        raise OccupriorError(f"Name a covariate, such as 'forest', not {covariate!r:.80}.")
    names = [covariate]
    if covariate not in variables_of(model):
        names = [part.strip() for part in covariate.replace("*", ":").split(":")]
    if not isinstance(by, Mapping):
        by = dict.fromkeys([] if by is None else _listed("by", by))
    if names[0] in by:
        raise OccupriorError(f"{names[0]!r} cannot be both the covariate and in by=.")
    return dict.fromkeys(names) | {names[0]: values} | dict(by)


def curves(
    model: Specification,
    estimate: Estimate,
    covariate: str,
    values: Any,
    by: Any,
    at: Any,
    submodel: str | None,
    level: float,
) -> pd.DataFrame:
    """Lay out the curves of `Fit.effect` or `MLE.effect`, and have `estimate` fill them."""
    varied = _varied(model, covariate, values, by)
    conditions = Conditions.holding(model, submodel, names := list(varied))
    at, submodel = _checked_at(at, conditions, names), conditions.design.submodel
    for name, given in varied.items():
        column = conditions.observed[name]
        if given is not None:
            varied[name] = _listed(name, given)
        elif conditions.is_discrete(name):
            varied[name] = conditions.levels(name)
        elif name == names[0]:
            space: Any = pd.date_range if column.dtype.kind == "M" else np.linspace
            count = {"periods" if column.dtype.kind == "M" else "num": POINTS}
            varied[name] = space(column.min(), column.max(), **count)
        else:
            varied[name] = conditions.quantiles(name, (0.1, 0.5, 0.9))
    index = pd.MultiIndex.from_product(list(varied.values()), names=names)
    held = conditions.held(at, names)
    frame = index.to_frame(index=False).assign(**held)
    columns = estimate(submodel, frame, conditions.typical(at, names))
    table = pd.DataFrame(columns, index if len(names) > 1 else index.get_level_values(0))
    table["extrapolated"] = conditions.range.mark(frame, quiet=False)
    discrete = conditions.is_discrete(names[0])
    table.attrs.update(quantity(conditions.submodel), held=held, discrete=discrete, level=level)
    return table


def effect(
    posterior: Posterior,
    covariate: str,
    values: Any,
    by: Any,
    at: Any,
    submodel: str | None,
    level: float,
) -> pd.DataFrame:
    """Do the work of `Fit.effect`."""

    def estimate(name: str, frame: pd.DataFrame, typical: list[str]) -> dict[str, np.ndarray]:
        predictor = Predictor.of(posterior, name, typical=typical)
        columns = dict(zip(COLUMNS, predictor.summaries(frame, level), strict=True))
        predictor.announce()
        return columns

    return curves(posterior.model, estimate, covariate, values, by, at, submodel, level)


def contrast(
    posterior: Posterior,
    covariate: str,
    values: Any,
    at: Any,
    average: bool,
    submodel: str | None,
    level: float,
) -> pd.DataFrame:
    """Do the work of `Fit.contrast`."""
    interval_levels(level)
    conditions = Conditions.holding(posterior.model, submodel, [covariate])
    at, submodel = _checked_at(at, conditions, [covariate]), conditions.design.submodel
    if values is not None:
        values = _listed(covariate, values)
    elif conditions.is_discrete(covariate):
        values = conditions.levels(covariate)
    else:
        values = conditions.quantiles(covariate, (0.25, 0.75))
    if len(values) < 2:
        raise OccupriorError(
            f"A contrast takes two or more different values of {covariate!r}, "
            f"not {len(values):,}. Choose them with values=."
        )
    held = at if average else conditions.held(at, [covariate])
    rows = conditions.observed if average else pd.DataFrame(index=[0])
    typical = conditions.typical(at, [covariate])
    typical = [name for name in typical if name == covariate] if average else typical
    predictor = Predictor.of(posterior, submodel, typical=typical)
    means = {v: predictor.average(rows.assign(**held | {covariate: v})) for v in values}
    predictor.announce()
    pairs = list(combinations(values, 2))
    differences = np.column_stack([means[second] - means[first] for first, second in pairs])
    table = pd.DataFrame(
        summarise(differences, level) | {"prob_positive": (differences > 0).mean(axis=0)},
        pd.MultiIndex.from_tuples(pairs, names=["from", "to"]),
    )
    # Rows as they were surveyed lie within the range, so any one of them stands for all.
    ends = pd.concat([rows.iloc[:1].assign(**held | {covariate: v}) for v in values])
    outside = dict(zip(values, conditions.range.mark(ends, quiet=False), strict=True))
    table["extrapolated"] = [outside[first] or outside[second] for first, second in pairs]
    table.attrs.update(quantity(conditions.submodel), covariate=covariate, held=held, level=level)
    return table
