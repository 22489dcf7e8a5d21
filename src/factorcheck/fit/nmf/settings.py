"""The arguments of an NMF, checked and laid out by view."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError, listing, require_choice, whole_number
from factorcheck.families import resolve_family
from factorcheck.families.beta import BetaDivergence
from factorcheck.fit.arguments import non_negative
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.model.arguments import by_view

MAX_ITERATIONS = 2000
#: In robust standard deviations. Normal noise passes it at 6 entries in 100,000.
OUTLIER_CUTOFF = 4.0


@dataclass(frozen=True)
class NmfSettings:
    """Everything about a fit but its data, rank and seed. See `fit_nmf`."""

    losses: dict[str, BetaDivergence]
    specific_rank: dict[str, int]
    #: Each view's weight beside the others once all are put on an equal footing; None for the plain sum.
    view_weights: dict[str, float] | None
    #: For the views that have an outlier term.
    outlier_cutoffs: dict[str, float]
    l1: float
    l2: float
    n_starts: int
    tolerance: float | None
    max_iterations: int

    @classmethod
    def of(
        cls,
        views: Collection[str],
        *,
        loss: Any = "squared",
        specific_rank: Any = 0,
        view_weights: Any = "equal",
        outliers: Any = False,
        l1: float = 0.0,
        l2: float = 0.0,
        n_starts: int = 1,
        tolerance: float | None = None,
        max_iterations: int = MAX_ITERATIONS,
    ) -> "NmfSettings":
        """From the keyword arguments of `fit_nmf`."""
        ranks = by_view(specific_rank, views, "specific_rank", 0)
        cutoffs = {view: _cutoff(given) for view, given in by_view(outliers, views, "outliers").items()}
        return cls(
            {
                view: _beta_loss(given, view)
                for view, given in by_view(loss, views, "loss", "squared").items()
            },
            {view: whole_number(f"View {view!r}: specific_rank", rank, 0) for view, rank in ranks.items()},
            _view_weights(view_weights, views),
            {view: cutoff for view, cutoff in cutoffs.items() if cutoff},
            non_negative("l1", l1),
            non_negative("l2", l2),
            whole_number("n_starts", n_starts),
            None if tolerance is None else non_negative("tolerance", tolerance),
            whole_number("max_iterations", max_iterations),
        )

    def require_suitable(self, inputs: FitInput) -> None:
        """Refuse data that no non-negative fit under these losses can describe."""
        for name, view in inputs.views.items():
            _require_non_negative(view)
            self.losses[name].check_range(name, view.summary.lowest, view.summary.highest)

    def require_rank(self, inputs: FitInput, rank: object) -> int:
        """`rank` as a number that the data allow beside the specific factors."""
        shared = inputs.require_rank(rank)
        spare = sum(view.observed_shape[1] for view in inputs.views.values()) - shared
        for name, view in inputs.views.items():
            n_samples, n_features = view.observed_shape
            most = min(n_samples, n_features, int(inputs.is_observed.sum()) - shared, spare)
            spare -= self.specific_rank[name]
            if self.specific_rank[name] > most:
                raise InputError(
                    f"View {name!r} has {n_samples:,} samples and {n_features:,} features, too few for "
                    f"{self.specific_rank[name]:,} specific factors beside the others. "
                    f"Lower the rank, or give this view a specific_rank of at most {most:,}."
                )
        return shared

    def as_record(self) -> dict[str, Any]:
        """The arguments, as values that JSON can hold."""
        return {
            "loss": {view: loss.spec for view, loss in self.losses.items()},
            "specific_rank": self.specific_rank,
            "view_weights": self.view_weights or "none",
            "outliers": self.outlier_cutoffs,
            "l1": self.l1,
            "l2": self.l2,
            "n_starts": self.n_starts,
            "tolerance": self.tolerance,
            "max_iterations": self.max_iterations,
        }


def _beta_loss(given: Any, view: str) -> BetaDivergence:
    is_likelihood = isinstance(given, str) and given.strip().lower() in ("poisson", "bernoulli")
    loss = None if is_likelihood else resolve_family(given, None, view)
    if not isinstance(loss, BetaDivergence):
        raise InputError(
            f'View {view!r}: NMF has no link, so it cannot use the loss {given!r}. Use "kl" for counts '
            '(the Poisson likelihood without a link), "squared", "is" or a number.'
        )
    return loss


def _cutoff(given: Any) -> float:
    if given is None or isinstance(given, bool | np.bool_):
        return OUTLIER_CUTOFF if given else 0.0
    return non_negative("outliers (True, or a cut-off in standard deviations)", given)


def _view_weights(given: Any, views: Collection[str]) -> dict[str, float] | None:
    if not isinstance(given, Mapping):
        require_choice("view_weights", given, ("equal", "none"))
        return None if given == "none" else dict.fromkeys(views, 1.0)
    weights = {
        view: non_negative(f"View {view!r}: its weight", weight)
        for view, weight in by_view(given, views, "view_weights", 1.0).items()
    }
    if idle := [view for view, weight in weights.items() if not weight]:
        raise InputError(f"The views {listing(idle)} have a weight of 0. Leave them out of the data instead.")
    return weights


def _require_non_negative(view: FitView) -> None:
    summary = view.summary
    if summary.lowest < 0:
        raise InputError(
            f"View {view.name!r} has negative values (down to {summary.lowest:g}) in the features "
            f"{listing(view.features[summary.overall.lowest < 0], 3)}, and NMF needs none. Use the counts or "
            "intensities before centring or scaling, or fit_factors (--method factors), for signed data."
        )
    if summary.highest == 0:
        raise InputError(f"View {view.name!r} holds only zeros, so there is nothing to fit. Leave it out.")
