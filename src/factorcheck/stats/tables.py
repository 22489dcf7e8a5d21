"""The second pass: the sums behind the variance and residual tables, made once per view."""

from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.numerics import CANCELLATION
from factorcheck.core.types import Array
from factorcheck.matrix.base import Matrix, Partial, combine
from factorcheck.model.predictor import Predictor
from factorcheck.stats.centres import Centres
from factorcheck.stats.component_sums import sum_components, sum_fit_directly, sum_parts
from factorcheck.stats.depth import DepthBaseline, has_depth
from factorcheck.stats.expected import SampledEntries, sum_expected
from factorcheck.stats.flat import common_loadings, flattened
from factorcheck.stats.moments import Summary
from factorcheck.stats.residual_sums import SQUARED, sum_residuals
from factorcheck.stats.scan import FitBlock, Kernel, Scanned, scan

#: "components" for the variance tables; "before" or "after" outlier correction for the residual tables.
Wanted = str


@dataclass(frozen=True)
class Energies:
    """The numerators and denominators of the variance tables, for some rows. They add over groups."""

    total_ss: float
    fitted_energy: float
    residual_ss: float
    #: `2 <H Xhat, H R>` and `||R - H R||^2`.
    fit_residual_cross: float
    offset_ss: float
    #: `<H A_j, H A_k>` and `<H X, H A_k>`; NaN under a link.
    gram: Array
    data_cross: Array
    deviance: float
    null_deviance: float
    #: `<s, H A_k>`: each factor's part of the fall in deviance.
    deviance_gain: Array
    #: Entries whose loss is infinite or undefined.
    undefined: int
    #: The factors' inner products with all known terms together, and each covariate column's `deviance_gain`.
    known_overlap: Array
    known_gain: Array
    #: The loss of the depth baseline, 0 in a view without depth; and with the same rates for all groups.
    depth_deviance: float
    pooled_deviance: float
    #: The parts of the fall from that baseline: the factors', and then the covariate columns'.
    depth_gain: Array
    #: The fall to that baseline, where the model has size factors to be credited with it.
    size_factor_gain: float

    def __add__(self, other: "Energies") -> "Energies":
        return Energies(*(getattr(self, item.name) + getattr(other, item.name) for item in fields(self)))


@dataclass(frozen=True, eq=False)
class FitSums:
    """The sums of a matrix under a fit, each made once, when it is first needed."""

    matrix: Matrix
    predictor: Predictor
    summary: Summary
    #: The view's name, for progress bars and errors.
    name: str
    _made: dict[Wanted, Scanned] = field(default_factory=dict, init=False, repr=False)

    def make(self, *wanted: Wanted) -> None:
        """Make in one pass those of the sums that are still lacking."""
        kernels = {key: self._kernel(key) for key in map(self._key, wanted) if key not in self._made}
        if kernels:
            self._made.update(scan(self.matrix, self.predictor, kernels, f"Checking {self.name}"))

    def scan(self, kernel: Kernel) -> Scanned:
        """One pass with any other kernel."""
        return scan(self.matrix, self.predictor, {"only": kernel}, f"Checking {self.name}")["only"]

    def residuals(self, outliers: Wanted = "before") -> Scanned:
        """The sums of `stats.residual_sums`: "features" and "undefined" by group, "samples" by row.

        Where the loss fixes a distribution, those of `stats.expected` too.
        """
        self.make(outliers)
        sums = self._made[self._key(outliers)]
        self._require_finite(sums.rows["samples"][:, SQUARED].sum())
        return sums

    @cached_property
    def energies(self) -> list[Energies]:
        """The energies of each sample group; one item if there are no groups."""
        self.make("components")
        return [self._energies(group) for group in range(len(self.predictor.intercepts))]

    @property
    def has_distribution(self) -> bool:
        """Whether the loss says how these data are distributed. KL of fractions, for one, does not."""
        return self.predictor.family.fixes_distribution and self.summary.is_counts

    @property
    def residual_ss(self) -> float:
        """The residual sum of squares."""
        return sum(group.residual_ss for group in self.energies)

    @cached_property
    def part_totals(self) -> Scanned | None:
        """The sums of `sum_parts`, for a model that has fitted matrices."""
        return self.scan(sum_parts) if self.predictor.parts else None

    @cached_property
    def _centres(self) -> Centres:
        return Centres.of(self.predictor, self.summary, self.part_totals, self._depth[0])

    @cached_property
    def _depth(self) -> tuple[DepthBaseline | None, dict[int, Array]]:
        return (
            DepthBaseline.of(self.predictor, self.summary, self.scan)
            if has_depth(self.predictor)
            else (None, {})
        )

    @cached_property
    def _direct(self) -> Scanned:
        return self.scan(partial(sum_fit_directly, self._centres))

    def _key(self, wanted: Wanted) -> Wanted:
        return "before" if wanted == "after" and self.predictor.outliers is None else wanted

    def _kernel(self, wanted: Wanted) -> Kernel:
        if wanted == "components":
            loadings = common_loadings(self.predictor)
            return partial(sum_components, self._centres, None if loadings is None else loadings.T @ loadings)
        with_outliers = wanted == "after"
        if not self.has_distribution:
            return partial(sum_residuals, with_outliers)
        expected = partial(
            sum_expected, with_outliers, SampledEntries.of(self.matrix, self.predictor, self.summary)
        )
        return partial(_together, partial(sum_residuals, with_outliers), expected)

    def _energies(self, group: int) -> Energies:
        moments, centres = self.summary.groups[group], self._centres
        predictor = flattened(self.predictor.select(slice(0)), group)
        size, rank = predictor.n_components, self.predictor.n_components
        # The covariates' columns follow the factors. A last component of intercepts is nobody's: see `flat`.
        end = rank + (0 if self.predictor.covariates is None else self.predictor.covariates.shape[1])
        if not moments.count.any():
            none = np.zeros(end)
            return Energies(
                0, 0, 0, 0, 0, np.zeros((rank, rank)), none[:rank], 0, 0, none[:rank], 0,
                none[:rank], none[rank:], 0, 0, none, 0,
            )  # fmt: skip
        sums, total_ss = self._made["components"].groups[group], float(moments.total_ss.sum())
        # Features x factors: each component's mean over the feature's observed rows, less its complete mean.
        drift = np.zeros((len(moments.count), size))
        if "score_sums" in sums:
            observed_share = np.divide(1.0, moments.count, out=np.zeros(len(drift)), where=moments.count > 0)
            drift = sums["score_sums"] * observed_share[:, None] * predictor.loadings

        if predictor.family.link.is_identity:
            gram, data_cross = sums["gram"].copy(), sums["data_cross"]
            mean_fit = predictor.loadings @ (centres.score_anchors[group] + centres.score_shifts[group])
            mean_fit += centres.part_means[group].sum(axis=0)
            if "score_sums" in sums:
                gram -= (drift.T * moments.count) @ drift
                mean_fit += drift.sum(axis=1)
            np.fill_diagonal(gram, np.maximum(np.diag(gram), 0.0))
            bias = (moments.anchor - predictor.intercepts[group]) + moments.shift - mean_fit
            offset_ss = float(moments.count @ np.square(bias))
            fitted, cross = max(gram.sum(), 0.0), data_cross.sum()
            residual_ss, terms = total_ss - 2 * cross + fitted + offset_ss, np.trace(sums["gram"])
            if fitted < CANCELLATION * terms:
                fitted, cross, _, _ = _from_direct_sums(self._direct.groups[group], moments.count)
            if residual_ss < CANCELLATION * (total_ss + terms):
                residual_ss = self.residuals().groups[group]["features"][:, SQUARED].sum()
        else:
            gram, data_cross = np.full((size, size), np.nan), np.full(size, np.nan)
            self._require_finite(sums["fit_products"][0])
            fitted, cross, residual_ss, offset_ss = _from_direct_sums(sums, moments.count)
        self._require_finite(residual_ss)

        deviance, null_deviance, undefined = residual_ss / 2, total_ss / 2, 0
        gain = data_cross - gram.sum(axis=0) / 2
        if not predictor.family.is_quadratic:
            deviance, undefined = sums["loss"], int(sums["undefined"])
            null_deviance = sums["means", "loss"] if total_ss else 0.0
            if self.predictor.size_factors is None:
                gain = sums["means", "cross"] - sums["means", "sums"] @ drift
        depth_deviance, depth_gain, size_factor_gain = 0.0, np.zeros(size), 0.0
        if centres.depth is not None:
            depth_deviance, depth_gain = sums["depth", "loss"], sums["depth", "cross"]
            if group in self._depth[1]:
                loadings = predictor.loadings + centres.depth.size_slopes
                depth_gain = depth_gain - sums["depth", "sums"] @ (self._depth[1][group] * loadings)
            if self.predictor.size_factors is not None:
                gain, size_factor_gain = depth_gain, null_deviance - depth_deviance
            elif not predictor.family.link.is_identity:
                depth_gain = np.full(size, np.nan)
        if undefined:
            deviance, gain, depth_gain = np.nan, np.full(size, np.nan), np.full(size, np.nan)
        return Energies(
            total_ss, fitted, residual_ss, 2 * (cross - fitted), offset_ss, gram[:rank, :rank],
            data_cross[:rank], deviance, null_deviance, gain[:rank], undefined,
            gram[:rank, rank:].sum(axis=1), gain[rank:end], depth_deviance,
            sums.get(("pooled", "loss"), depth_deviance), depth_gain[:end], size_factor_gain,
        )  # fmt: skip

    def _require_finite(self, residual_ss: float) -> None:
        if not np.isfinite(residual_ss):
            raise InputError(
                f"View {self.name!r}: the fitted values overflow under the {self.predictor.family.link.name} "
                "link. Check that the scores and loadings are on that link's scale."
            )


def _together(first: Kernel, second: Kernel, block: FitBlock) -> Partial:
    return combine([first(block), second(block)])


def _from_direct_sums(sums: dict[Any, Any], count: Array) -> tuple[float, float, float, float]:
    """`||H Xhat||^2`, `<H X, H Xhat>`, `||R||^2` and `||R - H R||^2`."""
    uncentred, cross, residual_ss = sums["fit_products"]
    offset_ss = float(np.sum(np.square(sums["fit_sums"]) / np.maximum(count, 1)))
    return max(uncentred - offset_ss, 0.0), cross, residual_ss, offset_ss
