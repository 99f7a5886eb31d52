"""Bayesian occupancy models that are right under any prior, and show how much it mattered."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that a program which needs no PyMC does not wait for it.
_HOMES = {
    "OccupriorError": "errors",
    "OccupriorWarning": "errors",
    "Survey": "survey",
    "read_survey": "survey",
    "simulate": "survey",
    "OccupancyModel": "model",
    "Occupancy": "likelihood.distribution",
    "sample": "inference.any_model",
    "Fit": "results.fit",
    "MLE": "results.mle",
    "mackenzie_bailey": "results.cohorts",
    "plot_priors": "results.implied",
    "compare_occupancy": "comparison",
    "priors_from_table": "comparison",
    "simulated_plants": "comparison",
    "compare_corrected": "studies.corrected",
    "prior_sensitivity": "studies.sensitivity",
    "simulation_study": "studies.simulation",
    "tune_prior": "studies.tuning",
    "priors_from_fit": "studies.updating",
    "kfold": "studies.cross_validation",
    "aic_table": "studies.ranking",
    "compare_models": "studies.ranking",
    "common_visits": "studies.rivals",
    "bayes_factors": "studies.bayes_factors",
    "plot_elpd": "plots.scores",
    "best_design": "studies.planning",
    "plan_comparison": "studies.planning",
    "plan_survey": "studies.planning",
    "write_report": "report.page",
    "load": "storage",
    "save": "storage",
}
_MODULES = ("errors", "priors")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
