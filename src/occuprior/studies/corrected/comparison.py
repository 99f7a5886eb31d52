"""Compare the true occupancy of two groups, allowing for sites where the species was missed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import logit

from occuprior.comparison import Comparison, choices, inputs, uniform
from occuprior.comparison.binomial import Pair
from occuprior.comparison.posterior import (
    SUMMARY_COLUMNS,
    JointPosterior,
    interval_levels,
    quantiles,
)
from occuprior.comparison.result import BayesFactor
from occuprior.display import Block
from occuprior.errors import DataWarning, OccupriorError, PriorError, PriorWarning, listing, warn
from occuprior.priors import Prior
from occuprior.priors.base import number
from occuprior.studies.corrected.integrals import (
    Histories,
    SharedDetection,
    detection_posterior,
    in_conflict,
    own_detection,
)
from occuprior.survey import Survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class CorrectedComparison(BayesFactor):
    """The evidence about true occupancy ψ. `naive` is the same test on "seen at least once"."""

    naive: Comparison
    notes: tuple[str, ...]
    _data: Sequence[Histories]
    _detection: Pair | list[float] | SharedDetection
    _make_posterior: Callable[[], JointPosterior] | JointPosterior

    @cached_property
    def _posterior(self) -> JointPosterior:
        made = self._make_posterior
        return made() if callable(made) else made

    def detection(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the posterior of p: a row for each group, or one if it is shared."""
        levels, names = interval_levels(prob), list(self.groups)
        if isinstance(self._detection, list):
            return pd.DataFrame(
                [[p, 0.0, p, p, p] for p in self._detection], names, SUMMARY_COLUMNS
            )
        if isinstance(self._detection, SharedDetection):
            found, names = [self._detection.detection], ["both"]
        else:
            found = list(map(detection_posterior, self._data, self.priors, self._detection))
        rows = []
        for panels in found:
            mean, variance = panels.moments()[:, 0, 0]
            rows.append([mean, variance**0.5, *quantiles(next(panels.cdfs())[0], levels)])
        return pd.DataFrame(rows, names, SUMMARY_COLUMNS)

    @property
    def table(self) -> pd.DataFrame:
        """The naive and the corrected result side by side."""
        rows = {
            name: {
                "mean_1": result._posterior.mean_sd[0, 0],
                "mean_2": result._posterior.mean_sd[1, 0],
            }
            | {
                key: getattr(result, key)
                for key in ("log_bf10", "bf10", "posterior_h1", "evidence")
            }
            for name, result in {"naive": self.naive, "corrected": self}.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the corrected joint posterior, with the naive one in outline."""
        from occuprior.plots.comparison import plot_joint

        corrected, naive = (result._posterior.density(self.groups) for result in (self, self.naive))
        return plot_joint(corrected, self._headline(), ax, naive=naive)

    def _blocks(self) -> list[Block]:
        return [
            "Comparison of two occupancies, corrected for detection",
            *self._setting(),
            *self._verdict(),
            *self.notes,
            self.table,
            "Posterior of true occupancy, with 95% intervals:",
            self.summary(),
            "Detection per visit:",
            self.detection(),
        ]


def _known_detection(detection: Any) -> list[float]:
    values = list(detection) if pd.api.types.is_list_like(detection) else [detection] * 2
    if isinstance(detection, str) or len(values) != 2:
        raise OccupriorError(
            "detection must be 'separate', 'shared', a known probability or one for each group, "
            f"not {detection!r}."
        )
    known = [number(value, "A known detection probability") for value in values]
    if not all(0 < p <= 1 for p in known):
        raise OccupriorError(f"A known detection must be above 0 and at most 1, not {detection}.")
    return known


def compare_corrected(
    survey: Survey,
    group: str = "group",
    *,
    prior: Any = "uniform",
    detection: Any = "separate",
    detection_prior: Any = None,
    null: Literal["directional", "point"] = "directional",
    shared_prior: Any = None,
    groups: Sequence[Any] | None = None,
) -> CorrectedComparison:
    """Test whether true occupancy is higher in one group of sites than in another.

    The hypotheses are those of `compare_occupancy`, under the likelihood of MacKenzie et al.
    (2002) with one ψ and one p per group. Quadrature makes the result deterministic.

    Parameters
    ----------
    survey
        Repeat visits; any may be missing.
    group
        The site covariate that splits the sites.
    prior
        The prior of ψ: one for both groups, a pair, or a mapping from group names.
    detection
        "separate" estimates p in each group and "shared" one p for both. A number or a pair
        fixes p.
    detection_prior
        The prior of p, "uniform" by default; a pair if the groups have their own.
    null, shared_prior, groups
        As in `compare_occupancy`.

    Examples
    --------
    >>> import pandas as pd
    >>> y = [[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1], [0, 0, 0]]
    >>> sites = pd.DataFrame({"transect": ["coast"] * 3 + ["valley"] * 3})
    >>> compare_corrected(Survey.from_arrays(y, site_covariates=sites), "transect").evidence
    'anecdotal evidence for H1'
    """
    if not isinstance(survey, Survey):
        raise OccupriorError(
            f"The corrected comparison needs a Survey, not {type(survey).__name__}."
        )
    y = survey.y.to_numpy()
    visited = ~np.isnan(y).all(axis=1)
    names, side = inputs.split_groups(survey.site_table([group])[group][visited], groups)
    y = y[visited]
    data = [Histories.of(y[side == g]) for g in (0, 1)]
    pooled = Histories.of(y[side >= 0])
    pair = choices.resolve_pair(prior, names)
    shared = choices.null_prior(null, shared_prior, pair)
    naive = Comparison.of(names, [(each.seen, each.sites) for each in data], pair, shared)

    mode = detection if isinstance(detection, str) else "known"
    p_priors = choices.resolve_pair(
        "uniform" if detection_prior is None else detection_prior, names
    )
    state: Pair | list[float] | SharedDetection
    posterior: Callable[[], JointPosterior] | JointPosterior
    of_p: Sequence[Prior | float] = p_priors
    if mode == "shared":
        if p_priors[0] != p_priors[1]:
            raise PriorError("A shared detection probability takes one prior, not two.")
        state = SharedDetection(data, pooled, pair, p_priors[0], shared)
        log_odds, posterior, estimated = state.log_odds, state.posterior, {"both groups": pooled}
    elif mode == "separate":
        state, estimated = p_priors, dict(zip(names, data, strict=True))
        log_odds, posterior = own_detection(data, pair, p_priors, shared)
    else:
        state, estimated = _known_detection(detection), {}
        if detection_prior is not None:
            raise PriorError("A known detection probability takes no detection_prior.")
        of_p = list(logit(state))
        log_odds, posterior = own_detection(data, pair, of_p, shared)

    notes = [f"Prior of detection: {choices.label(p_priors)}"] if estimated else []
    if weak := [name for name, each in estimated.items() if each.detections == each.seen]:
        notes.append(
            f"No site was detected twice in {listing(weak)}, so the data cannot tell rare from "
            "hard to detect, and the corrected result rests on the priors."
        )
        warn(notes[-1], DataWarning)
    for name, conflict in zip(names, map(in_conflict, data, pair, of_p), strict=True):
        if conflict:
            notes.append(
                f"The prior and the data of {name} conflict. Check that the prior applies here, "
                "or discount it."
            )
            warn(notes[-1], PriorWarning)
    if not visited.all():
        notes.append(f"Left out as never visited: sites {listing(survey.sites[~visited])}.")
    odds = naive.log_prior_odds
    under_uniform = log_odds - odds
    if not uniform.all_uniform([*pair, shared]):
        flat, flat_null = (uniform.UNIFORM,) * 2, None if shared is None else uniform.UNIFORM
        if mode == "shared":
            under_uniform = SharedDetection(data, pooled, flat, p_priors[0], flat_null).log_odds
        else:
            under_uniform = own_detection(data, flat, of_p, flat_null)[0]
    if uniform.prior_driven(log_odds - odds, under_uniform):
        warn(uniform.describe(log_odds - odds, under_uniform), PriorWarning)
    return CorrectedComparison(
        *(names, naive.counts, pair, shared, log_odds - odds, odds, under_uniform),
        *(naive, tuple(notes), data, state, posterior),
    )
