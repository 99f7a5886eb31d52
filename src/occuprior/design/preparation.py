"""Choose the sites and visits that can enter the likelihood, and build their design rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occuprior.design.data import ModelData
from occuprior.design.levels import covariate_names, covariate_table, one_season
from occuprior.design.submodel import DETECTION, LEVELS, OCCUPANCY, Submodel
from occuprior.errors import DataWarning, FormulaError, SurveyError, listing, warn
from occuprior.formula import Design
from occuprior.formula.parsing import blaming, parse
from occuprior.survey import Survey
from occuprior.wording import counted

type Mask = NDArray[np.bool_]

_NAMED = 8


def _report(
    y: NDArray[np.float64],
    usable: Mask,
    site_gaps: dict[str, Mask],
    visit_gaps: dict[str, Mask],
    survey: Survey,
) -> str:
    """Say what was surveyed but is left out, lost detections first."""
    lost = ~np.isnan(y) & ~usable
    lacking = np.any([np.zeros(len(y), bool), *site_gaps.values()], axis=0)
    sites, visits = survey.sites, survey.visits
    detected = lost & (y == 1)

    def named(left_out: Mask, detections: Mask, name: Callable[[int], str], noun: str) -> str:
        order = np.concatenate([np.flatnonzero(left_out & d) for d in (detections, ~detections)])
        texts = [
            f"{name(i)} (detection lost)" if detections[i] else name(i) for i in order[:_NAMED]
        ]
        if len(order) > _NAMED:
            texts.append(f"and {len(order) - _NAMED:,} more")
        return f"{counted(len(order), noun)}: {'; '.join(texts)}. " if texts else ""

    def columns(gaps: dict[str, Mask], at: int) -> str:
        return ", ".join(name for name, gap in gaps.items() if gap[at])

    def visit(at: int) -> str:
        i, j = divmod(at, y.shape[1])
        return f"site {sites[i]}, visit {visits[j]} lacks {columns(visit_gaps, at)}"

    lost_sites, lost_visits = lacking & lost.any(1), (lost & ~lacking[:, None]).ravel()
    causes = [name for name, gap in site_gaps.items() if gap[lost_sites].any()]
    causes += [name for name, gap in visit_gaps.items() if gap[lost_visits].any()]
    text = f"Left out for missing values of {', '.join(dict.fromkeys(causes))}. "
    text += named(
        lost_sites,
        detected.any(1),
        lambda i: f"site {sites[i]} lacks {columns(site_gaps, i)}",
        "site",
    )
    text += named(lost_visits, detected.ravel(), visit, "visit")
    if len(emptied := np.flatnonzero(lost.any(1) & ~usable.any(1) & ~lacking)):
        text += f"No visit remains at site {listing(sites[emptied])}. "
    if count := int(detected.sum()):
        text += "A detection was lost." if count == 1 else f"{count:,} detections were lost."
    return text.strip()


def _columns(survey: Survey, submodel: Submodel, formula: str | Design) -> dict[str, pd.Series]:
    """Return the covariates that a formula uses."""
    text = formula.formula if isinstance(formula, Design) else formula
    with blaming(submodel.name, text):
        parsed = parse(text)
        if any(node.text == "pi" for node in parsed.nodes) and "pi" in covariate_names(survey):
            raise FormulaError("pi could be the number or the column. Write 3.14159265 or `pi`.")
        names = parsed.variables
        table = covariate_table(survey, submodel.level, names) if names else {}
    return {name: pd.Series(table[name].array, copy=False) for name in names}


def _usable(survey: Survey, gaps: Mapping[str, dict[str, Mask]], quiet: bool) -> Mask:
    """Mark the visits that were made and lack no covariate, given the gaps at each level."""
    y = survey.y.to_numpy()
    made = ~np.isnan(y)
    usable = made.copy()
    for gap in gaps["site"].values():
        usable[gap] = False
    for gap in gaps["visit"].values():
        usable &= ~gap.reshape(y.shape)
    lost = "" if (usable == made).all() else _report(y, usable, gaps["site"], gaps["visit"], survey)
    if not usable.any():
        raise SurveyError(f"No visit is left to fit. {lost or 'None was made.'}")
    if lost and not quiet:
        warn(lost, DataWarning)
    return usable


def apply_formulas(
    survey: Survey,
    submodels: Sequence[Submodel],
    formulas: Mapping[str, str | Design],
    standardize: bool = True,
    *,
    quiet: bool = False,
) -> ModelData:
    """Apply a formula for each submodel to a survey.

    A surveyed site or visit that lacks a covariate of the model is left out, with one warning.

    Parameters
    ----------
    survey : Survey
    submodels : sequence of Submodel
    formulas : dict
        By name of submodel. A `Design` keeps its scaling, knots and levels and gains new groups,
        and is not checked for rank.
    standardize : bool
        Centre and scale continuous covariates, as far as that leaves the model the same.
    quiet : bool
        Give no warning about what is left out.

    Returns
    -------
    ModelData
    """
    survey = one_season(survey)
    columns = {each.name: _columns(survey, each, formulas[each.name]) for each in submodels}
    gaps: dict[str, dict[str, Mask]] = {level: {} for level in LEVELS}
    for each in submodels:
        gaps[each.level] |= {k: np.asarray(pd.isna(c.array)) for k, c in columns[each.name].items()}
    usable = _usable(survey, gaps, quiet)

    cells, counts = np.flatnonzero(usable), usable.sum(1)
    sites = np.flatnonzero(counts)
    visit_site, visit_column = np.arange(len(sites)).repeat(counts[sites]), cells % usable.shape[1]

    def name_site(i: int) -> str:
        return f"site {survey.sites[sites[i]]}"

    def name_visit(i: int) -> str:
        return f"{name_site(visit_site[i])}, visit {survey.visits[visit_column[i]]}"

    designs, rows = {}, {}
    for each in submodels:
        name, formula = each.name, formulas[each.name]
        at, name_row = (sites, name_site) if each.by_site else (cells, name_visit)
        used = {key: c if len(c) == len(at) else c.iloc[at] for key, c in columns[name].items()}
        if isinstance(formula, Design):
            designs[name] = formula.with_groups(used, len(at))
            rows[name] = designs[name].apply(used, len(at), name_row)
        else:
            learnt = Design.learn(name, formula, standardize, used, len(at), name_row)
            designs[name], rows[name] = learnt
    y = survey.y.to_numpy().ravel()[cells].astype(np.int8)
    by_name = {each.name: each for each in submodels}
    return ModelData(by_name, designs, rows, sites, visit_site, visit_column, y, usable.shape[1])


def prepare(
    survey: Survey,
    occupancy: str = "~ 1",
    detection: str = "~ 1",
    standardize: bool = True,
    *,
    quiet: bool = False,
) -> ModelData:
    """Show what formulas for occupancy and detection make of a survey, without building a model.

    Formulas follow Wilkinson & Rogers (1973), as R spells them.

    Parameters
    ----------
    survey : Survey
    occupancy, detection : str
    standardize, quiet : bool
        As in `apply_formulas`.

    Returns
    -------
    ModelData

    Examples
    --------
    >>> survey = Survey.from_arrays([[0, 1], [0, 0], [1, 1]], pd.DataFrame({"ele": [4, 6, 8]}))
    >>> prepare(survey, "~ ele", "~ visit").rows["occupancy"].values[:, 1]
    array([-1.,  0.,  1.])
    """
    formulas = {OCCUPANCY.name: occupancy, DETECTION.name: detection}
    return apply_formulas(survey, (OCCUPANCY, DETECTION), formulas, standardize, quiet=quiet)
