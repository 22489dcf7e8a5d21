"""`simulate`: a labelled study with a known truth."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, require_choice, whole_number
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.simulation.faults import FAULTS, Places
from factorcheck.simulation.truth import LOSSES, Draft, Noise, draw_truth

Fitter = Callable[[Data, int, dict[str, str]], Model]


@dataclass(frozen=True)
class Planted:
    """A planted fault: the `kind` of finding that it calls for, and what that should name."""

    kind: str
    views: tuple[str, ...]
    samples: tuple[str, ...]
    features: tuple[str, ...]
    #: Named as in the true model. A fit may number its factors otherwise.
    factors: tuple[str, ...]
    description: str


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated study.

    Attributes:
        data: The views with their faults, and sample metadata: `subtype`, `age` and `batch`.
        model: The model to check: the truth or the fit, with any faults that were planted in it.
        truth: The parameters that the data were drawn from, less a factor that is planted as left out.
        positions: By view, each feature's position.
        planted: The faults.
    """

    data: Data
    model: Model
    truth: Model
    positions: dict[str, pd.Series]
    planted: list[Planted]


def simulate(
    n_samples: int = 200,
    n_features: int | Sequence[int] | Mapping[str, int] = (400, 150, 60),
    rank: int = 5,
    *,
    faults: str | Iterable[str] | Mapping[str, str] = (),
    types: str | Sequence[str] = "gaussian",
    signal: float = 0.6,
    feature_spread: float = 0.3,
    sample_spread: float = 0.05,
    tails: float = np.inf,
    dispersion: float = 0.0,
    depth_spread: float = 0.0,
    covariate_effect: float = 0.0,
    missing: float = 0.0,
    absent: float = 0.0,
    n_groups: int = 1,
    fit: Fitter | None = None,
    seed: int = 0,
) -> Simulation:
    """Make up a study of several views, and plant faults in it.

    Args:
        n_samples: The number of samples.
        n_features: The size of each view, in a list or by name.
        rank: The number of factors. A third of them are specific to one view.
        faults: Their names (see docs/simulation.md), or a dict from name to view. By default, the first view.
        types: "gaussian", "nonnegative", "counts" (an NMF's), "negative_binomial" (signed factors under the
            log link) or "binary": one for all views, or one for each.
        signal: The fraction of a Gaussian view's variance that the factors hold.
        feature_spread: The SD of the log of the noise SD, across features.
        sample_spread: The same across samples.
        tails: The degrees of freedom of the t-distributed noise; more than 2.
        dispersion: Counts have the variance `mean + dispersion * mean**2`. In negative binomial views it
            differs by feature about this, or about 0.2, and the true model holds it.
        depth_spread: The SD of the log of the samples' depths in count views: the true model's size factors.
        covariate_effect: The effects of `batch` and `dose`, beside a factor's: the true model's covariates.
        missing: The fraction of entries that are missing.
        absent: The fraction of samples that lack one view.
        n_groups: The number of sample groups, which have their own means in Gaussian views.
        fit: Called as `fit(data, rank, losses)` for the model. Without it the model is the truth.
        seed: The same seed gives the same study.
    """
    views = _view_plan(n_features, types)
    for name, value, least in (("n_samples", n_samples, 10), ("rank", rank, 1), ("n_groups", n_groups, 1)):
        whole_number(name, value, least)
    whole_number("seed", seed, 0)
    for name, fraction in (("signal", signal), ("missing", missing), ("absent", absent)):
        if not 0 <= fraction < 1:
            raise InputError(f"`{name}` is a fraction from 0 to below 1, not {fraction!r}.")
    if not (
        tails > 2 and min(feature_spread, sample_spread, dispersion, depth_spread, covariate_effect) >= 0
    ):
        raise InputError("`tails` must exceed 2, and no spread, dispersion or effect can be negative.")
    plan = _fault_plan(faults, views)
    if fit is None and "mean_variance" in plan and views[plan["mean_variance"]][0] == "negative_binomial":
        raise InputError("In a negative binomial view, the fault 'mean_variance' needs `fit`.")
    noise = Noise(signal, feature_spread, sample_spread, tails, dispersion, depth_spread, covariate_effect)
    draft = draw_truth(n_samples, views, rank, n_groups, noise, np.random.default_rng(seed))
    labels = _Labels(draft, absent if len(views) > 1 else 0.0)

    planted = _plant(draft, plan, "truth", labels)
    for view in draft.views.values():
        view.values = draft.draw(view, draft.expected(view))
    planted += _plant(draft, plan, "data", labels)
    for view in draft.views.values() if missing else ():
        view.values[draft.rng.random(view.values.shape) < missing] = np.nan
    model = truth = labels.model(draft)
    if fit is not None:
        losses = {name: own.loss for name, own in draft.views.items()}
        model = fit(labels.data(draft), draft.scores.shape[1], losses)
        labels.adopt(draft, model)
    if later := _plant(draft, plan, "fitted", labels):
        model = labels.model(draft)
    positions = {
        name: pd.Series(1000.0 * np.arange(1, len(ids) + 1), ids, name="position")
        for name, ids in labels.features.items()
    }
    return Simulation(labels.data(draft), model, truth, positions, planted + later)


def _view_plan(n_features: Any, types: str | Sequence[str]) -> dict[str, tuple[str, int]]:
    if not isinstance(n_features, Mapping):
        n_features = {f"view{number}": size for number, size in enumerate(np.ravel(n_features), 1)}
    kinds = [types] * len(n_features) if isinstance(types, str) else list(types)
    if not n_features or len(kinds) != len(n_features):
        raise InputError(
            f"There are {len(n_features)} views and {len(kinds)} `types`. Give one type for each."
        )
    for kind, size in zip(kinds, n_features.values(), strict=True):
        require_choice("type", kind, LOSSES)
        whole_number("n_features", size, 3)
    return {str(name): (kind, int(n_features[name])) for name, kind in zip(n_features, kinds, strict=True)}


def _fault_plan(faults: Any, views: dict[str, tuple[str, int]]) -> dict[str, str]:
    names = [faults] if isinstance(faults, str) else faults
    plan = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, next(iter(views)))
    for fault, view in plan.items():
        require_choice("fault", fault, FAULTS)
        require_choice("view", view, views)
        if FAULTS[fault].needs_amounts and views[view][0] == "binary":
            raise InputError(
                f"View {view!r} is binary, which cannot show {fault!r}. Plant it in another view."
            )
        if fault in ("sample_swap", "weak_sharing") and len(views) < 2:
            raise InputError(f"The fault {fault!r} needs two views or more.")
    return plan


class _Labels:
    """The ids and metadata of a draft, and the samples that each of its views has."""

    def __init__(self, draft: Draft, absent: float) -> None:
        n_samples, rng = len(draft.scores), draft.rng
        self.samples = _numbered("S", n_samples)
        self.features = {
            name: _numbered(f"{name}_", len(view.loadings)) for name, view in draft.views.items()
        }
        self.factors: list[str] = []
        self.groups = pd.Series([f"group{code + 1}" for code in draft.groups], self.samples)
        lacking = [draft.free_samples.pop() for _ in range(min(round(absent * n_samples), n_samples - 8))]
        self.rows = {
            name: np.setdiff1d(np.arange(n_samples), lacking[number :: len(draft.views)])
            for number, name in enumerate(draft.views)
        }
        first, second = draft.scores[:, [0, min(1, draft.scores.shape[1] - 1)]].T
        blurred = first + 0.2 * rng.standard_normal(n_samples)
        columns = {
            "subtype": pd.Categorical(pd.qcut(blurred, 3, labels=["A", "B", "C"]), ordered=False),
            "age": np.round(55 + 7 * (second - second.mean()) + 7 * rng.standard_normal(n_samples)),
            "batch": pd.Categorical.from_codes(draft.batch, ["first", "second"]),
        }
        self.metadata = pd.DataFrame(columns, self.samples)
        #: The arguments of `Model` that a fit has, and that no fault changes.
        self.fitted_terms: dict[str, Any] = {}
        if draft.covariates is not None:
            self.metadata["dose"] = draft.covariates[:, 1]
        if draft.groups.any():
            self.metadata["group"] = self.groups.astype("category")

    def factor_names(self, draft: Draft) -> list[str]:
        """Those of the fit, and numbers for the rest."""
        rank = draft.scores.shape[1]
        numbered = (f"Factor{number}" for number in range(1, 2 * rank + 1))
        return list(dict.fromkeys([*self.factors, *numbered]))[:rank]

    def data(self, draft: Draft) -> Data:
        frames = {
            name: pd.DataFrame(draft.views[name].values[rows], self.samples[rows], self.features[name])
            for name, rows in self.rows.items()
        }
        views = {name: View.of(frame, name) for name, frame in frames.items()}
        return Data(views, metadata=self.metadata, notes=[Note("", "simulated", "These data are simulated.")])

    def model(self, draft: Draft) -> Model:
        factors, views, has_groups = self.factor_names(draft), draft.views.items(), draft.groups.any()
        return Model(
            pd.DataFrame(draft.scores, self.samples, factors),
            {name: pd.DataFrame(view.loadings, self.features[name], factors) for name, view in views},
            intercepts={
                name: pd.DataFrame(view.intercepts, self.groups.unique())
                if has_groups
                else view.intercepts[0]
                for name, view in views
            },
            nonnegative=bool(draft.scores.min() >= 0),
            groups=self.groups if has_groups else None,
            **self.fitted_terms or self._true_terms(draft),
        )

    def _true_terms(self, draft: Draft) -> dict[str, Any]:
        views = draft.views.items()
        terms: dict[str, Any] = {
            "loss": {name: view.loss for name, view in views},
            "link": {name: view.link for name, view in views if view.link} or None,
            "dispersion": {name: view.dispersion for name, view in views if view.link} or None,
            "size_factors": {name: view.size_factors for name, view in views},
        }
        if draft.covariates is not None:
            terms["covariates"] = pd.DataFrame(draft.covariates, self.samples, ["batch", "dose"])
            terms["coefficients"] = {name: view.coefficients for name, view in views}
        return terms

    def adopt(self, draft: Draft, model: Model) -> None:
        """Replace the draft's parameters by those of a fit to its data."""
        if not model.has_common_scores:
            raise InputError("`fit` must return a model whose views have the same scores.")
        self.factors = model.factors
        kept = "size_factors", "covariates", "coefficients", "scales", "transform"
        terms = {name: getattr(model, name) for name in kept}
        self.fitted_terms = terms | {"loss": model.losses, "coefficients": model.coefficients or None}
        draft.scores = _ordered(model.scores, self.samples)
        for name, view in draft.views.items():
            view.loadings = _ordered(model.loadings[name], self.features[name])
            intercepts = model.intercepts[name]
            own = intercepts if model.groups is None else intercepts.loc[self.groups.unique()].T
            view.intercepts[:] = _ordered(own, self.features[name]).T


def _numbered(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)])


def _ordered(table: Any, ids: pd.Index) -> Array:
    return np.array(table.loc[ids] if ids.isin(table.index).all() else table, dtype=float)


def _plant(draft: Draft, plan: dict[str, str], stage: str, labels: _Labels) -> list[Planted]:
    planted = []
    # Faults that redraw a whole view go first, or they would wipe out the others.
    for name in sorted(plan, key=lambda name: name not in ("mean_variance", "residual_structure")):
        fault, view = FAULTS[name], plan[name]
        if fault.stage == stage:
            places = fault.plant(draft, draft.views[view]) or Places()
            views = tuple(draft.views) if fault.in_all_views else (view,)
            samples = tuple(labels.samples[list(places.samples)])
            features = tuple(labels.features[view][list(places.features)])
            factors = tuple(labels.factor_names(draft)[k] for k in places.factors)
            planted.append(Planted(fault.kind, views, samples, features, factors, fault.description))
    return planted
