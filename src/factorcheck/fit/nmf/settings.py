"""The arguments of an NMF, checked and laid out by view."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from factorcheck.core.errors import InputError, listing, require_choice, whole_number
from factorcheck.families import Family, resolve_family
from factorcheck.families.links import IDENTITY
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.fit.starts import non_negative
from factorcheck.model.arguments import by_view

MAX_ITERATIONS = 2000
#: In robust standard deviations. Normal noise passes it at 6 entries in 100,000.
OUTLIER_CUTOFF = 4.0


def _losses(given: Any, views: Collection[str]) -> dict[str, Family]:
    losses = by_view(given, views, "loss", "squared")
    return {view: resolve_family(loss, IDENTITY.name, view) for view, loss in losses.items()}


def _specific_ranks(given: Any, views: Collection[str]) -> dict[str, int]:
    ranks = by_view(given, views, "specific_rank", 0)
    return {view: whole_number(f"View {view!r}: specific_rank", rank, 0) for view, rank in ranks.items()}


def _cutoffs(given: Any, views: Collection[str]) -> dict[str, float]:
    cutoffs = {view: _cutoff(own) for view, own in by_view(given, views, "outliers").items()}
    return {view: cutoff for view, cutoff in cutoffs.items() if cutoff}


def _cutoff(given: Any) -> float:
    if given is None or isinstance(given, bool | np.bool_):
        return OUTLIER_CUTOFF if given else 0.0
    return non_negative("outliers (True, or a cut-off in standard deviations)", given)


def _view_weights(given: Any, views: Collection[str]) -> dict[str, float] | None:
    if not isinstance(given, Mapping):
        require_choice("view_weights", given, ("equal", "none"))
        return None if given == "none" else dict.fromkeys(views, 1.0)
    named = by_view(given, views, "view_weights", 1.0)
    weights = {view: non_negative(f"View {view!r}: its weight", weight) for view, weight in named.items()}
    if idle := [view for view, weight in weights.items() if not weight]:
        raise InputError(f"The views {listing(idle)} have a weight of 0. Leave them out of the data instead.")
    return weights


class NmfOption(NamedTuple):
    """How a keyword of `fit_nmf` becomes a setting, given the views' names; and that a value for JSON."""

    keyword: str
    default: Any
    read: Callable[[Any, Collection[str]], Any]
    save: Callable[[Any], Any] = lambda value: value


def _number(keyword: str, default: Any, check: Callable[[str, Any], Any]) -> NmfOption:
    return NmfOption(keyword, default, lambda given, _: given if given is default else check(keyword, given))


def _specs(losses: Mapping[str, Family]) -> dict[str, str | float]:
    return {view: loss.spec for view, loss in losses.items()}


@dataclass(frozen=True)
class NmfSettings:
    """Everything about a fit but its data, rank and seed. See `fit_nmf`."""

    losses: Annotated[dict[str, Family], NmfOption("loss", "squared", _losses, _specs)]
    specific_rank: Annotated[dict[str, int], NmfOption("specific_rank", 0, _specific_ranks)]
    #: Each view's weight beside the others once all are put on an equal footing; None for the plain sum.
    view_weights: Annotated[
        dict[str, float] | None, NmfOption("view_weights", "equal", _view_weights, lambda own: own or "none")
    ]
    #: For the views that have an outlier term.
    outlier_cutoffs: Annotated[dict[str, float], NmfOption("outliers", False, _cutoffs)]
    l1: Annotated[float, _number("l1", 0.0, non_negative)]
    l2: Annotated[float, _number("l2", 0.0, non_negative)]
    n_starts: Annotated[int, _number("n_starts", 1, whole_number)]
    consensus: Annotated[int | None, _number("consensus", None, partial(whole_number, least=2))]
    tolerance: Annotated[float | None, _number("tolerance", None, non_negative)]
    max_iterations: Annotated[int, _number("max_iterations", MAX_ITERATIONS, whole_number)]

    def __post_init__(self) -> None:
        if self.consensus and self.n_starts > 1:
            raise InputError(
                "`n_starts` keeps the best start, and `consensus` what the starts have in common. Give one."
            )

    @classmethod
    def of(cls, views: Collection[str], **given: Any) -> "NmfSettings":
        """From the keyword arguments of `fit_nmf`."""
        return cls(*(own.read(given.get(own.keyword, own.default), views) for own in OPTIONS.values()))

    def as_record(self) -> dict[str, Any]:
        """The arguments, as values that JSON can hold."""
        return {own.keyword: own.save(getattr(self, name)) for name, own in OPTIONS.items()}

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


OPTIONS: dict[str, NmfOption] = {
    name: own.__metadata__[0] for name, own in NmfSettings.__annotations__.items()
}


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
