"""Choose a sampler, run its chains, and try harder if they do not agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from occuprior.arrays import Array
from occuprior.errors import OccupriorError
from occuprior.inference.diagnostics import diagnose
from occuprior.inference.nuts import run_nuts, settings
from occuprior.inference.population import MOST_EFFECTS, pooled_evidence, run_population
from occuprior.inference.space import Space
from occuprior.progress import Report

METHODS = ("auto", "population", "nuts")
MOST_FOR_POPULATION = 40  # coefficients; beyond that NUTS is faster
FEWEST_FOR_NUTS_REFITS = 100  # parameters; NUTS compiles anew for each set of priors
MOST_PARAMETERS = 1000  # for the population sampler, whose matrices grow with the square


@dataclass(frozen=True)
class Sample:
    """Draws of the model's free variables, each shaped (chain, draw, ...)."""

    method: str
    values: dict[str, Array]
    diagnosed: Sequence[str]
    stats: dict[str, Array] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    log_evidence: float = np.nan
    evidence_error: float = np.nan
    evidence_conflict: bool = False  # runs weighed its parts differently, or missed one

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        """MCSE, ESS and R-hat of every element of the `diagnosed` variables, in their order."""
        draws = [self.values[name] for name in self.diagnosed]
        return diagnose(np.concatenate([x.reshape(*x.shape[:2], -1) for x in draws], axis=-1))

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
    diagnosed: Sequence[str],
    draws: int,
    count: int,
    effort: int,
    rng: np.random.Generator,
    report: Report,
    always_search: bool,
) -> Sample:
    chains, route, missed = run_population(
        space, starts, draws, count, effort, rng, report, always_search
    )
    points, _, estimates, errors, mixed = map(np.array, zip(*chains, strict=True))
    values = space.density.values(points.reshape(-1, space.size))
    values = {name: np.array(v).reshape(count, draws, *v.shape[1:]) for name, v in values.items()}
    gaps = np.subtract.outer(estimates, estimates)
    disagree = (gaps > 4 * np.hypot.outer(errors, errors) + 0.02).any()
    conflict = bool(missed or disagree or not mixed.all())
    return Sample(
        "population", values, diagnosed, {}, {"route": route}, *pooled_evidence(chains), conflict
    )


def sample(
    space: Space,
    starts: Array,
    diagnosed: Sequence[str],
    method: str,
    draws: int,
    chains: int,
    seed: int,
    report: Report,
    always_search: bool = False,
) -> Sample:
    """Draw from the posterior, and again with more effort if the `diagnosed` variables fail.

    `starts` are whitened coefficients from which the search for modes begins. With
    `always_search`, the population sampler never relies on the modes alone.
    """
    if method == "auto":
        many = space.size - space.fixed > MOST_EFFECTS or space.fixed > MOST_FOR_POPULATION
        # NUTS misjudges plateaus and distant modes, however many coefficients there are.
        parts = space.may_have_parts and space.size <= MOST_PARAMETERS
        method = "nuts" if many and not parts else "population"
    if method == "population" and space.size > MOST_PARAMETERS:
        raise OccupriorError(
            f"method='population' takes up to {MOST_PARAMETERS:,} parameters, not {space.size:,}."
        )
    for effort in (1, 4):
        rng = np.random.default_rng([seed, effort])
        if method == "nuts":
            state = int(rng.integers(2**32))
            values, stats = run_nuts(space.density, draws, chains, effort, state, report)
            posterior = Sample(
                method, values, diagnosed, stats, {"route": "nuts"} | settings(effort)
            )
        else:
            posterior = _population(
                space, starts, diagnosed, draws, chains, effort, rng, report, always_search
            )
        if posterior.is_sound():
            break
    return posterior
