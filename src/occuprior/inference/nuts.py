"""NUTS, by nutpie."""

from typing import Any

import numpy as np

from occuprior.arrays import Array
from occuprior.inference.density import Density
from occuprior.progress import Report
from occuprior.threads import cores


def settings(effort: int) -> dict[str, Any]:
    """With more `effort` NUTS takes smaller steps, and `effort` of them for each draw kept."""
    tune, target_accept = (400, 0.8) if effort == 1 else (1000, 0.95)
    return {"tune": tune, "target_accept": target_accept, "thin": effort}


def run_nuts(
    density: Density, draws: int, chains: int, effort: int, seed: int, report: Report
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the free variables and the sampler's statistics, shaped (chain, draw, ...)."""
    import nutpie

    def update(states: Any) -> None:
        report(float(np.mean([state.finished_draws / state.total_draws for state in states])))

    sampler = nutpie.sample(
        density.graphs.compiled.with_data(**density.data),
        draws=draws * effort,
        tune=settings(effort)["tune"],
        target_accept=settings(effort)["target_accept"],
        chains=chains,
        cores=min(chains, cores()),
        seed=seed,
        save_warmup=False,
        progress_bar=False,
        progress_callback=update,
        blocking=False,
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:  # left to itself, nutpie would return the draws so far
        sampler.cancel()
        raise
    values = {name: trace.posterior[name].values[:, ::effort] for name in density.graphs.shapes}
    stats = {
        name: trace.sample_stats[name].values[:, ::effort]
        for name in ("energy", "n_steps", "step_size")
    }
    diverging = trace.sample_stats["diverging"].values.reshape(chains, draws, effort)
    return values, stats | {"diverging": diverging.any(axis=-1)}
