"""From energies to the fractions of the variance tables. Arrays only."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.stats.tables import Energies

#: A component adds no direction if what is new in it holds less than this of its own energy,
DEPENDENT = 1e-11
#: or if it holds less than this of all the components' energy.
NEGLIGIBLE = 1e-12
#: Where depth leaves less than this of the loss, what it leaves is rounding error.
NOTHING_LEFT = 1e-12

#: A fraction as its numerator and denominator, which pool separately.
Terms = dict[str, tuple[Array | float, float]]


def sequential_energy(gram: Array, order: Sequence[int]) -> Array:
    """The fit's energy along each component's new direction, when the components are entered in `order`."""
    if np.isnan(gram).any():
        return np.full(len(order), np.nan)
    gram = gram[np.ix_(order, order)]
    upper, along = np.zeros_like(gram), np.zeros(len(gram))
    for k, energy in enumerate(np.diag(gram)):
        remainder = gram[k] - upper[:k, k] @ upper[:k]
        if remainder[k] > DEPENDENT * energy and energy > NEGLIGIBLE * np.trace(gram):
            upper[k] = remainder / np.sqrt(remainder[k])
            along[k] = upper[k].sum()
    return np.asarray(np.square(along))


def factor_terms(energies: Energies) -> Terms:
    """The per-factor fractions."""
    gram, cross, total = energies.gram, energies.data_cross, energies.total_ss
    left = left_by_depth(energies)
    return {
        "energy_fraction": (np.diag(gram), total),
        "share": (2 * cross - gram.sum(axis=0) - energies.known_overlap, total),
        "sequential": (sequential_energy(gram, range(len(gram))), total),
        "r2_alone": (2 * cross - np.diag(gram), total),
        "deviance_share": (energies.deviance_gain, energies.null_deviance),
        "share_beyond_depth": (energies.depth_gain[: len(gram)], left)
        if left
        else (np.zeros(len(gram)), 0.0),
    }


def left_by_depth(energies: Energies) -> float:
    """`D1`, or 0 if the view has no depth or depth explains all of it."""
    return (
        energies.depth_deviance
        if energies.depth_deviance > NOTHING_LEFT * energies.null_deviance > 0
        else 0.0
    )


class Headline(NamedTuple):
    """The shares that a view is judged by: beyond depth where it has them, else those of all its loss."""

    is_beyond_depth: bool
    #: The baseline's loss, and the parts of the fall from it: by factor, by covariate column, and in all.
    whole: float
    gain: Array
    known_gain: Array
    explained: float
    #: What the size factors are credited with, if that is a part of `whole`.
    depth: float

    @classmethod
    def of(cls, energies: Energies, can_leave_depth_out: bool) -> "Headline":
        """Without size factors, depth can be left out only of a fit that has no link."""
        rank, whole = len(energies.gram), left_by_depth(energies)
        if can_leave_depth_out and whole:
            gains = energies.depth_gain
            return cls(True, whole, gains[:rank], gains[rank:], whole - energies.deviance, 0.0)
        whole, depth = energies.null_deviance, energies.size_factor_gain
        return cls(
            False, whole, energies.deviance_gain, energies.known_gain, whole - energies.deviance, depth
        )

    def terms(self, shared: Array) -> Terms:
        """The fractions of `Variance.headline`."""
        known = self.depth + self.known_gain.sum()
        parts = {
            "explained": self.explained,
            "known": known,
            "shared": shared @ self.gain,
            "specific": ~shared @ self.gain,
        }
        parts["offset"] = self.explained - known - self.gain.sum()
        return {name: (part, self.whole) for name, part in parts.items()}


def view_terms(energies: Energies, shared: Array, is_plain_squared: bool, has_depth: bool) -> Terms:
    """The per-view fractions. `shared` marks the shared factors."""
    gram, total = energies.gram, energies.total_ss
    gain, null = energies.deviance_gain, energies.null_deviance
    # Weights, not subsets: NaN then reaches the sum over no factors as well.
    inside, outside = shared.astype(float), 1.0 - shared
    known, left = energies.size_factor_gain + energies.known_gain.sum(), left_by_depth(energies)
    rest = -energies.offset_ss / 2 if is_plain_squared else null - energies.deviance - gain.sum() - known
    return {
        "reconstruction_fraction": (energies.fitted_energy, total),
        "r2": (total - energies.residual_ss, total),
        "fit_residual_cross": (energies.fit_residual_cross, total),
        "offset": (0.0 - energies.offset_ss, total),
        "factor_cross": (np.sum(gram * (1 - np.eye(len(gram)))), total),
        "shared_fraction": (inside @ gram @ inside, total),
        "specific_fraction": (outside @ gram @ outside, total),
        "shared_specific_cross": (2 * inside @ gram @ outside, total),
        "shared_share": (inside @ gain, null),
        "specific_share": (outside @ gain, null),
        "deviance_explained": (null - energies.deviance, null),
        "deviance_offset": (rest, null),
        "known_share": (known, null),
        "depth_explained": (null - energies.depth_deviance, null) if has_depth else (0.0, 0.0),
        "explained_beyond_depth": (left - energies.deviance, left) if left else (0.0, 0.0),
        "offset_beyond_depth": (left - energies.deviance - energies.depth_gain.sum(), left)
        if left
        else (0.0, 0.0),
    }


def fractions(terms: Terms) -> dict[str, Array]:
    """Each numerator over its denominator."""
    return {name: ratio(*pair) for name, pair in terms.items()}


def pool(views: Sequence[Mapping[str, tuple[Array | float, float]]]) -> dict[str, dict[str, Array]]:
    """The views' fractions pooled by energy and equally. Views without variance have none to average."""
    by_energy, equally = {}, {}
    for name in views[0]:
        pairs = [terms[name] for terms in views]
        by_energy[name] = ratio(sum(top for top, _ in pairs), sum(bottom for _, bottom in pairs))
        defined = [ratio(top, bottom) for top, bottom in pairs if bottom > 0]
        equally[name] = np.mean(defined, axis=0) if defined else by_energy[name]
    return {"energy": by_energy, "equal": equally}
