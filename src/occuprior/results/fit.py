"""A Bayesian fit: its draws, and the verbs that users call on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError
from occuprior.inference.diagnostics import complaints, diagnose
from occuprior.results.checks import Checks
from occuprior.results.draws import summarise
from occuprior.results.methods import methods_text, software
from occuprior.results.parameters import parameter_index, variables
from occuprior.results.predictions import Predictions, plots
from occuprior.results.prior_checks import PriorChecks
from occuprior.results.saving import Saved
from occuprior.results.scores import Scores
from occuprior.results.units import to_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from occuprior.inference.sampling import Sample
    from occuprior.model import OccupancyModel


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictions, Checks, Scores, PriorChecks, Saved, Displayed):
    """The posterior of an occupancy model.

    Attributes
    ----------
    model : OccupancyModel
    idata : xarray.DataTree
        ArviZ data. The posterior holds `occupancy_coef` and `detection_coef`, and for random
        intercepts `<submodel>_sd` and `<submodel>_effect`. Nothing in it grows with draws × sites.
    """

    @classmethod
    def from_posterior(cls, model: "OccupancyModel", posterior: "Sample", seed: int) -> "Fit":
        """Label a sampler's draws."""
        layout = variables(model.data)
        chains, draws, _ = posterior.values["occupancy_coef"].shape
        samples = {"chain": np.arange(chains), "draw": np.arange(draws)}
        attrs = {
            "method": posterior.method,
            "seed": str(seed),
            "log_marginal_likelihood": posterior.log_evidence,
            "log_marginal_likelihood_mcse": posterior.evidence_error,
            "chains_found_different_mass": int(posterior.evidence_conflict),
            **posterior.settings,
            **software(posterior.method),
        }
        groups = {
            "posterior": xr.Dataset(
                {n: ((*samples, dim), posterior.values[n]) for n, (dim, _) in layout.items()},
                samples | dict(layout.values()),
                attrs,
            ),
            "observed_data": model.survey.y.to_dataset(name="y"),
        }
        if posterior.stats:
            stats = {name: (tuple(samples), values) for name, values in posterior.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, samples)
        fit = cls(model, xr.DataTree.from_dict(groups))
        vars(fit)["_diagnostics"] = posterior.diagnostics
        return fit

    @property
    def method(self) -> str:
        """The sampler that ran: "population" or "nuts"."""
        return str(self.idata["posterior"].attrs["method"])

    @property
    def log_marginal_likelihood(self) -> tuple[float, float]:
        """The log marginal likelihood and its Monte Carlo SE. NUTS gives none, hence NaN."""
        attrs = self.idata["posterior"].attrs
        return float(attrs["log_marginal_likelihood"]), float(attrs["log_marginal_likelihood_mcse"])

    @cached_property
    def _parameters(self) -> np.ndarray:
        names = (name for name in variables(self.model.data) if not name.endswith("_effect"))
        return np.concatenate([self.idata["posterior"][name].values for name in names], axis=-1)

    @cached_property
    def _diagnostics(self) -> dict[str, np.ndarray]:
        return diagnose(self._parameters)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """The diagnostics that failed, in plain words and with what to do. Empty if all is well."""
        names = [" ".join(pair) for pair in parameter_index(self.model.data)]
        stats = self.idata.children.get("sample_stats")
        divergences = 0 if stats is None else int(stats["diverging"].sum())
        found = complaints(self._diagnostics, names, divergences)
        if self.idata["posterior"].attrs["chains_found_different_mass"]:
            found.append(
                "The sampler could not weigh all the parts of the posterior, so do not rely on "
                "these estimates. Use narrower priors or fewer terms."
            )
        if self.method == "nuts" and self.model._space.wide.any():
            found.append(
                "Under priors this wide NUTS can misjudge the mass near ψ = 1, even when R-hat "
                "looks fine. Leave method= at its default."
            )
        return tuple(found)

    def summary(self, level: float = 0.95, *, units: str = "model") -> pd.DataFrame:
        """Summarise each coefficient, and the SD of each random intercept, on the logit scale.

        The columns are mean, sd, lower, median and upper (an equal-tailed interval of this
        `level`), then ArviZ's mcse_mean, ess_bulk, ess_tail and r_hat.

        With ``units="original"`` slopes are per unit of each covariate as it was given, and
        intercepts are where the covariates are 0, as if nothing had been standardised.
        """
        draws, diagnostics = self._parameters, self._diagnostics
        if (matrix := to_units(self.model.data, units)) is not None:
            diagnostics = diagnose(draws := draws @ matrix.T)
        columns = summarise(draws.reshape(-1, draws.shape[-1]), level) | diagnostics
        return pd.DataFrame(columns, index=parameter_index(self.model.data))

    def probabilities(self, level: float = 0.95) -> pd.DataFrame:
        """Summarise mean ψ over the sites and mean p over the visits in the likelihood."""
        draws = np.column_stack([self.draws.mean_psi, self.draws.mean_p])
        return pd.DataFrame(summarise(draws, level), index=["psi", "p"])

    def methods_text(self) -> str:
        """Return a paragraph that states the model, each prior with its source, and the sampling.

        Its references follow. If a diagnostic failed, or the data conflict with a prior, the
        paragraph says so in square brackets.
        """
        return methods_text(self)

    def plot_probabilities(self, level: float = 0.95, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `probabilities`."""
        table = self.probabilities(level)
        table.attrs["level"] = level
        return plots().plot_probabilities(table, ax)

    def plot_rank(self, **kwargs: Any) -> Any:
        """Draw ArviZ's rank plot, which shows whether the chains agree. Returns the figure."""
        return self._arviz_plot("plot_rank", kwargs)

    def plot_trace(self, **kwargs: Any) -> Any:
        """Draw ArviZ's trace plot of a NUTS fit. Returns the figure."""
        if self.method != "nuts":
            raise OccupriorError(
                "The population sampler takes no path, so it has no trace. Use plot_rank()."
            )
        return self._arviz_plot("plot_trace", kwargs)

    def _arviz_plot(self, name: str, options: dict[str, Any]) -> Any:
        import arviz_plots
        import matplotlib as mpl
        from matplotlib.rcsetup import cycler

        from occuprior.plots.style import COLOURS, plain

        labels = [plain(": ".join(pair)) for pair in parameter_index(self.model.data)]
        draws = np.moveaxis(self._parameters, -1, 0)
        groups = {key: node.to_dataset() for key, node in self.idata.children.items()}
        groups["posterior"] = xr.Dataset(
            {
                label.replace("/", "÷"): (("chain", "draw"), values)
                for label, values in zip(labels, draws, strict=True)
            },
            {dim: groups["posterior"][dim] for dim in ("chain", "draw")},
        )
        defaults = {"backend": "matplotlib", "figure_kwargs": {"layout": "constrained"}}
        with mpl.rc_context({"axes.prop_cycle": cycler(color=COLOURS)}):
            plot = getattr(arviz_plots, name)(xr.DataTree.from_dict(groups), **defaults | options)
        return plot.viz["figure"].item()

    def _blocks(self) -> Sequence[Block]:
        chains, draws, _ = self._parameters.shape
        return [
            f"Posterior: {self.model.formulas}",
            f"{chains} chains × {draws:,} draws, {self.method} sampler, seed {self.seed}",
            self.summary(),
            *self.model.notes,
            *self.prior_conflicts,
            *(self.problems or ["All diagnostics pass."]),
        ]
