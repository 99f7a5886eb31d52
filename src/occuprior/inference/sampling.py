"""Choose a sampler, run its chains, and try harder if they do not agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from occuprior.errors import OccupriorError
from occuprior.inference.diagnostics import diagnose
from occuprior.inference.nuts import run_nuts, settings
from occuprior.inference.population import MOST_EFFECTS, pooled_evidence, run_population
from occuprior.inference.space import Space
from occuprior.inference.weights import Array
from occuprior.progress import Report

METHODS = ("auto", "population", "nuts")
MOST_FOR_POPULATION = 40  # coefficients; beyond that NUTS is faster
MOST_PARAMETERS = 1000  # for the population sampler, whose matrices grow with the square


@dataclass(frozen=True)
class Posterior:
    """Draws of the model's free variables, each shaped (chain, draw, ...)."""

    method: str
    values: dict[str, Array]
    stats: dict[str, Array] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    log_evidence: float = np.nan
    evidence_error: float = np.nan
    evidence_conflict: bool = False  # runs weighed its parts differently, or missed one

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        """Diagnostics of the coefficients and SDs, in the order of the summary."""
        names = [name for name in self.values if not name.endswith("_effect")]
        names.sort(key=lambda name: not name.startswith("occupancy"))
        return diagnose(np.concatenate([self.values[name] for name in names], axis=-1))

    def is_sound(self) -> bool:
        chains, draws, _ = next(iter(self.values.values())).shape
        ess = np.minimum(self.diagnostics["ess_bulk"], self.diagnostics["ess_tail"])
        return not (
            self.evidence_conflict
            or np.any(self.stats.get("diverging", False))
            or (ess < (0.1 if self.method == "nuts" else 0.25) * chains * draws).any()
            or (self.diagnostics["r_hat"] > 1 + max(0.01, 10 / draws)).any()
        )


def _population(
    space: Space,
    starts: Array,
    draws: int,
    count: int,
    effort: int,
    rng: np.random.Generator,
    report: Report,
) -> Posterior:
    chains, route, missed = run_population(space, starts, draws, count, effort, rng, report)
    points, _, estimates, errors, mixed = map(np.array, zip(*chains, strict=True))
    values = space.density.values(points.reshape(-1, space.size))
    values = {name: np.array(v).reshape(count, draws, *v.shape[1:]) for name, v in values.items()}
    gaps = np.subtract.outer(estimates, estimates)
    disagree = (gaps > 4 * np.hypot.outer(errors, errors) + 0.02).any()
    conflict = bool(missed or disagree or not mixed.all())
    return Posterior("population", values, {}, {"route": route}, *pooled_evidence(chains), conflict)


def sample(
    space: Space, starts: Array, method: str, draws: int, chains: int, seed: int, report: Report
) -> Posterior:
    """Draw from the posterior. `starts` are where the search for its modes begins."""
    if method == "auto":
        many = space.size - space.fixed > MOST_EFFECTS or space.fixed > MOST_FOR_POPULATION
        # NUTS misjudges the plateaus that wide priors reach, however many coefficients there are.
        wide = space.wide.any() and space.size <= MOST_PARAMETERS
        method = "nuts" if many and not wide else "population"
    if method == "population" and space.size > MOST_PARAMETERS:
        raise OccupriorError(
            f"method='population' takes up to {MOST_PARAMETERS:,} parameters, not {space.size:,}."
        )
    for effort in (1, 4):
        rng = np.random.default_rng([seed, effort])
        if method == "nuts":
            state = int(rng.integers(2**32))
            values, stats = run_nuts(space.density, draws, chains, effort, state, report)
            posterior = Posterior(method, values, stats, {"route": "nuts"} | settings(effort))
        else:
            posterior = _population(space, starts, draws, chains, effort, rng, report)
        if posterior.is_sound():
            break
    return posterior
