"""The sites and visits that enter the likelihood, with their design rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occuprior.display import Block, Displayed
from occuprior.errors import DataWarning, FormulaError, SurveyError, listing, suggest, warn
from occuprior.formula import Design, Rows
from occuprior.formula.parsing import blaming, parse
from occuprior.formula.rows import Codes
from occuprior.survey import Survey

type Mask = NDArray[np.bool_]

_NAMED = 8


@dataclass(frozen=True, eq=False, repr=False)
class ModelData(Displayed):
    """What the likelihood needs.

    Attributes
    ----------
    occupancy, detection : Design
    sites : integers
        Positions in the survey of the sites with a usable visit and all occupancy covariates.
    occupancy_rows : Rows
        A row for each of `sites`.
    detection_rows : Rows
        A row for each usable visit, by site and then by visit.
    visit_site, visit_column, y : integers
        For each such visit: its position in `sites`, its column of `survey.y`, and 0 or 1.
    """

    occupancy: Design
    detection: Design
    sites: Codes
    occupancy_rows: Rows
    detection_rows: Rows
    visit_site: Codes
    visit_column: Codes
    y: NDArray[np.int8]

    def rows(self, submodel: str) -> Rows:
        """Return the design rows of the submodel with this name."""
        return {"occupancy": self.occupancy_rows, "detection": self.detection_rows}[submodel]

    def unit(self, submodel: str) -> str:
        """Return what a row of the submodel with this name stands for."""
        return {"occupancy": "site", "detection": "visit"}[submodel]

    def _blocks(self) -> Sequence[Block]:
        title = f"{len(self.sites):,} sites and {len(self.y):,} visits in the likelihood"
        return [title, *self.occupancy._blocks(), *self.detection._blocks()]


def _covariates(survey: Survey) -> list[str]:
    return [*survey.site_covariates, *survey.visit_covariates]


def covariate_table(survey: Survey, submodel: str, variables: Iterable[str]) -> pd.DataFrame:
    """Return a survey's covariates as `Design.rows` takes them, with `site` and `visit` built in.

    For occupancy there is a row per site. For detection there is a row per site and visit,
    surveyed or not, in the order of ``survey.y.values.ravel()``.
    """
    variables, per_site = list(variables), submodel == "occupancy"
    by_site = survey.site_covariates
    own = list(by_site) if set(variables) <= set(by_site) else _covariates(survey)
    built_in = ["site"] if per_site else ["site", "visit"]
    for name in variables:
        if name == "visit" and per_site and name not in own:
            raise FormulaError("visit changes within a site, so it can be used for detection only.")
        if name not in own and name not in built_in:
            raise FormulaError(
                f"The survey has no covariate {name!r}.{suggest(name, own + built_in)} "
                f"It has: {listing(own, 30) or 'none'}."
            )
    read = survey.site_table if per_site else survey.visit_table
    table = read([name for name in variables if name in own])
    for name in (name for name in variables if name not in own):
        labels = survey.sites if name == "site" else survey.visits
        codes, times = np.arange(len(labels)), len(table) // len(labels)
        codes = codes.repeat(times) if name == "site" else np.tile(codes, times)
        table[name] = pd.Categorical.from_codes(codes, labels)
    return table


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
        texts = [name(i) + " (detection lost)" * bool(detections[i]) for i in order[:_NAMED]]
        more = f"; and {len(order) - _NAMED:,} more" * (len(order) > _NAMED)
        plural = "s" * (len(order) > 1)
        return f"{len(order):,} {noun}{plural}: {'; '.join(texts)}{more}. " if texts else ""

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


def prepare(
    survey: Survey,
    occupancy: str = "~ 1",
    detection: str = "~ 1",
    standardize: bool = True,
    designs: tuple[Design, Design] | None = None,
    *,
    quiet: bool = False,
) -> ModelData:
    """Apply a formula for each submodel to a survey.

    Formulas follow Wilkinson & Rogers (1973), as R spells them. A surveyed site or visit that
    lacks a covariate of the model is left out, with one `DataWarning`.

    Parameters
    ----------
    survey : Survey
    occupancy, detection : str
    standardize : bool
        Centre and scale continuous covariates, as far as that leaves the model the same.
    designs : (Design, Design), optional
        Remembered designs for occupancy and detection. They take the place of the formulas and
        of `standardize`; they gain new groups, but nothing else is learned or checked for rank.
    quiet : bool
        Give no warning about what is left out.

    Returns
    -------
    ModelData

    Examples
    --------
    >>> survey = Survey.from_arrays([[0, 1], [0, 0], [1, 1]], pd.DataFrame({"ele": [4, 6, 8]}))
    >>> prepare(survey, "~ ele", "~ visit").occupancy_rows.values[:, 1]
    array([-1.,  0.,  1.])
    """
    if not isinstance(survey, Survey):
        raise SurveyError(f"Expected a Survey, not {type(survey).__name__}. See Survey.from_wide.")
    if designs:
        occupancy, detection = (design.formula for design in designs)
    formulas = {"occupancy": occupancy, "detection": detection}
    columns: dict[str, dict[str, pd.Series]] = {}
    for submodel, formula in formulas.items():
        with blaming(submodel, formula):
            parsed = parse(formula)
            names = parsed.variables
            if any(node.text == "pi" for node in parsed.nodes) and "pi" in _covariates(survey):
                raise FormulaError(
                    "pi could be the number or the column. Write 3.14159265 or `pi`."
                )
            table = covariate_table(survey, submodel, names) if names else {}
            columns[submodel] = {name: pd.Series(table[name].array, copy=False) for name in names}
    site_gaps, visit_gaps = (
        {name: np.asarray(pd.isna(column.array)) for name, column in found.items()}
        for found in columns.values()
    )

    y = survey.y.to_numpy()
    made = ~np.isnan(y)
    usable = made.copy()
    for gap in site_gaps.values():
        usable[gap] = False
    for gap in visit_gaps.values():
        usable &= ~gap.reshape(y.shape)
    cells = np.flatnonzero(usable)
    left_out = len(cells) < np.count_nonzero(made)
    if not len(cells):
        cause = _report(y, usable, site_gaps, visit_gaps, survey) if left_out else "None was made."
        raise SurveyError(f"No visit is left to fit. {cause}")
    if left_out and not quiet:
        warn(_report(y, usable, site_gaps, visit_gaps, survey), DataWarning)
    counts = usable.sum(1)
    sites = np.flatnonzero(counts)
    visit_site, visit_column = np.arange(len(sites)).repeat(counts[sites]), cells % y.shape[1]

    def name_site(i: int) -> str:
        return f"site {survey.sites[sites[i]]}"

    def name_visit(i: int) -> str:
        return f"{name_site(visit_site[i])}, visit {survey.visits[visit_column[i]]}"

    def build(i: int, submodel: str, at: Codes, name: Callable[[int], str]) -> tuple[Design, Rows]:
        used = {key: c if len(c) == len(at) else c.iloc[at] for key, c in columns[submodel].items()}
        if designs:
            design = designs[i].with_groups(used, len(at))
            return design, design.apply(used, len(at), name)
        return Design.learn(submodel, formulas[submodel], standardize, used, len(at), name)

    by_site, site_rows = build(0, "occupancy", sites, name_site)
    by_visit, visit_rows = build(1, "detection", cells, name_visit)
    seen = y.ravel()[cells].astype(np.int8)
    return ModelData(
        by_site, by_visit, sites, site_rows, visit_rows, visit_site, visit_column, seen
    )
