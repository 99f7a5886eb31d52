"""Name the models that are to be compared, and make sure that they saw the same visits."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from occuprior.arguments import settle_seed
from occuprior.errors import OccupriorError, listing
from occuprior.models import MLE, Fit, OccupancyModel


def model_of(item: Any) -> OccupancyModel:
    """Return a model, or the model behind a fit or an MLE."""
    if isinstance(item, Fit | MLE):
        return item.model
    if not isinstance(item, OccupancyModel):
        raise OccupriorError(f"Expected a fit or an OccupancyModel, not {type(item).__name__}.")
    return item


def seed_for(seed: Any, *items: Any) -> int:
    """Return the seed that was given, or else that of the first fit."""
    seeds = (item.seed for item in items if isinstance(item, Fit))
    return settle_seed(next(seeds, None) if seed is None else seed)


def fitted(item: Any, seed: int, chains: int = 4, method: str = "auto") -> Fit:
    """Return a fit as it is, and fit anything else."""
    if isinstance(item, Fit):
        return item
    return model_of(item).fit(seed, chains=chains, method=method, quiet=True, progress=False)


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, list | tuple):
        names = [model_of(item).formulas for item in models]
        counts = Counter(names)
        names = [n if counts[n] == 1 else f"{n} ({i})" for i, n in enumerate(names, 1)]
        models = dict(zip(names, models, strict=True))
    if not isinstance(models, Mapping) or len(models) < 2:
        raise OccupriorError("Give two or more models, as a list or as a dict by name.")
    named = {str(name): item for name, item in models.items()}
    if len(named) < len(models):
        raise OccupriorError(f"Two models have the same name: {listing(map(repr, models))}.")
    return named


def _visits(model: OccupancyModel) -> pd.Series:
    """Return the detections in the likelihood, by site ID and visit label."""
    data, survey = model.data, model.survey
    codes = [data.sites[data.visit_site], data.visit_column]
    return pd.Series(data.y, pd.MultiIndex([survey.sites, survey.visits.astype(str)], codes))


def _some(visits: pd.Index) -> str:
    texts = "; ".join(f"site {site}, visit {visit}" for site, visit in visits[:4])
    return f"{len(visits):,} visit{'s' * (len(visits) > 1)} ({texts}{'; …' * (len(visits) > 4)})"


def _refuse_differences(names: tuple[str, str], one: OccupancyModel, other: OccupancyModel) -> None:
    first, second = _visits(one), _visits(other)
    if first.equals(second):
        return
    shared = first.index.intersection(second.index)
    start = f"{names[0]!r} and {names[1]!r} cannot be compared"
    if not len(shared):
        raise OccupriorError(f"{start}: they are of different surveys, with no visit in common.")
    if len(changed := shared[first[shared].to_numpy() != second[shared].to_numpy()]):
        raise OccupriorError(
            f"{start}: their detections differ on {_some(changed)}. Scores compare models of one "
            "survey of one species."
        )
    gaps = []
    for name, model, own, rival in zip(
        names, (one, other), (first, second), (second, first), strict=True
    ):
        if len(lost := rival.index.difference(own.index, sort=False)):
            used = {*model.data.occupancy.variables, *model.data.detection.variables}
            table = model.survey.visit_table(sorted(used - {"site", "visit"}))
            table.index = pd.MultiIndex.from_product(own.index.levels)
            missing = table.columns[table[table.index.isin(lost)].isna().any()]
            cause = f", for missing values of {listing(missing)}" if len(missing) else ""
            gaps.append(f"{name!r} lacks {_some(lost)}{cause}.")
    if gaps:
        raise OccupriorError(
            f"{start}: they were fitted to different visits. {' '.join(gaps)} "
            "common_visits(models) returns the models on the visits that all of them can use."
        )


def rivals(models: Any) -> dict[str, Any]:
    """Return the models by name, having refused any that differ in their detections."""
    named = _named(models)
    (first, one), *others = ((name, model_of(item)) for name, item in named.items())
    for name, other in others:
        _refuse_differences((first, name), one, other)
    return named


def common_visits(models: Any) -> dict[str, OccupancyModel]:
    """Rebuild models on just the visits that all of them can use, so that they can be compared.

    Parameters
    ----------
    models : dict or list of OccupancyModel, Fit or MLE

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(50, 4, psi=0.6, p=0.4, seed=1)
    >>> short = survey.subset(visits=[1, 2, 3])
    >>> models = common_visits({"a": op.OccupancyModel(survey), "b": op.OccupancyModel(short)})
    >>> len(models["a"].data.y)
    150
    """
    named = {name: model_of(item) for name, item in _named(models).items()}
    visits = [_visits(model).index for model in named.values()]
    shared = visits[0][np.all([visits[0].isin(other) for other in visits[1:]], axis=0)]
    if not len(shared):
        raise OccupriorError("The models have no visit in common.")
    rebuilt = {}
    for (name, model), own in zip(named.items(), visits, strict=True):
        data, kept = model.data, own.isin(shared)
        y = np.full(model.survey.y.shape, np.nan)
        y[data.sites[data.visit_site[kept]], data.visit_column[kept]] = data.y[kept]
        formulas = data.occupancy.formula, data.detection.formula
        rebuilt[name] = OccupancyModel(
            model.survey.with_detections(y), *formulas, model.priors, data.occupancy.standardize
        )
    return rivals(rebuilt)
