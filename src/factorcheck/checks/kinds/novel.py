"""New samples that the model describes worse than those that it knows."""

import numpy as np

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.robust import MAD_TO_SD, worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array

#: Fewer cannot show what is usual, unless the model says.
LEAST_SAMPLES = 10
#: A sample is novel from this many SDs, and this multiple, above the known ones. Real cells have a long tail.
NOVEL_SCORE, NOVEL = 4.0, 1.1
#: That tail holds up to this part of known samples. More is a finding, as is any at this multiple.
KNOWN_TAIL, PLAINLY_NOVEL = 0.01, 2.0
#: Short of that multiple, it takes this part of the samples to make a warning.
MANY = 0.03
#: Known samples that a fit has not seen have less than this multiple of the loss that it left in its own.
MOST_UNSEEN = 2.0
#: The variance of a sample's loss over its expectation: 1 for large counts, and about this for small ones.
LOSS_VARIANCE = 2.0
#: The known samples are those below this score, as it settles in so many rounds.
KNOWN_SCORE, TRIMMINGS = 2.5, 3


def _projected(checked: CheckedView) -> Unable | None:
    return None if checked.checkup.is_projected else Unable("The model was fitted to these samples.")


@Kind(
    "Novel samples",
    "Samples unlike the known ones",
    order=118,
    scope=each_view,
    chart="sample_errors",
    needs=[_projected, inexact_fit],
    marks="samples",
    advice="They may be of a type or state that the fitted samples lack, or of poor quality. Do not rely on "
    "their scores; refit with such samples included.",
)
def novel_samples(checked: CheckedView) -> Verdict:
    """The better-fitted half of the new samples stands for the known ones, unless all are far off."""
    excess = np.nan_to_num(checked.sample_excess, nan=np.inf, posinf=np.inf)
    rows = np.flatnonzero((checked.summary.row_count > 0) & _has_loss(checked))
    most = _most_for_known(checked, rows)
    if len(rows) < LEAST_SAMPLES and (np.isinf(most) or not len(rows)):
        return too_few(LEAST_SAMPLES, "new samples")
    logs, by_chance = np.log(excess[rows]), _chance_variance(checked, rows)
    is_known = np.isfinite(logs)
    if not is_known.any():
        return Unable("The loss of every sample is infinite.")
    for _ in range(TRIMMINGS):
        centre = np.median(logs[is_known])
        spread = MAD_TO_SD * np.median(centre - logs[logs <= centre])
        # What chance does not account for is the known samples' own variety.
        usual = np.median(by_chance[is_known])
        of_chance = np.clip(spread**2 / usual, 1 / LOSS_VARIANCE, 1)
        errors = np.sqrt(max(spread**2 - usual, 0) + of_chance * by_chance)
        scores = (logs - centre) / errors
        is_known = scores < KNOWN_SCORE
    if centre > np.log(most):
        centre = np.log(most / MOST_UNSEEN)
        scores = np.where(logs > np.log(most), logs - centre, 0) / np.sqrt(by_chance)
    is_novel = (scores > NOVEL_SCORE) & (logs - centre > np.log(NOVEL))
    is_plain = is_novel & (logs - centre > np.log(PLAINLY_NOVEL))
    in_tail = KNOWN_TAIL * len(rows)
    if not is_plain.any() and is_novel.sum() <= max(in_tail + np.sqrt(in_tail), 1):
        return None
    named, known = rows[worst_first(logs, is_novel)], float(np.exp(centre))
    ids, samples = checked.residuals.study.samples[checked.view.rows], checked.sample_names(named)
    evidence = Evidence.of_named(
        "Loss over what the model expects", "sample", ids, checked.sample_excess, named
    )
    message = (
        f"In view {checked.name!r}, {counted(len(named), 'new sample')} of {len(rows):,} fit worse than "
        f"comparable known ones: {listing(samples)}. The worst has {evidence.text()} times the loss that the "
        f"model expects, and a known one {evidence.text(known)}."
    )
    evidence = evidence.beside(known, "Known samples")
    level = level_of(is_plain.any() or len(named) > MANY * len(rows))
    return Observation(level, len(named) / len(rows), message, samples=samples, evidence=evidence)


def _losses(checked: CheckedView) -> Array:
    return np.asarray(checked.residuals.samples.loc[checked.name, "divergence"].to_numpy()[checked.view.rows])


def _has_loss(checked: CheckedView) -> Array:
    """An empty sample has none; an infinite one is NaN in the table, and counts."""
    return np.asarray(_losses(checked) != 0)


def _chance_variance(checked: CheckedView, rows: Array) -> Array:
    """Of each log excess in draws, in closed form: shallow samples, and those with gaps, scatter more."""
    size = checked.summary.row_count[rows]
    if checked.has_distribution:
        size = np.nan_to_num(ratio(_losses(checked)[rows], checked.sample_excess[rows]), nan=1.0)
    return np.asarray(LOSS_VARIANCE / size)


def _most_for_known(checked: CheckedView, rows: Array) -> float:
    """The highest typical excess that known samples could have, where the fit has learnt their noise."""
    model, family = checked.checkup.model, checked.view.family
    if checked.has_distribution:
        return np.inf if family.is_equidispersed else MOST_UNSEEN
    if not (family.is_quadratic and model.fit and model.fit.method == "factors" and len(rows)):
        return np.inf
    precisions = model.weights[checked.name].to_numpy()[checked.view.model_columns]
    known = np.mean(1 / precisions[precisions > 0]) / 2
    by_entry = _losses(checked)[rows] / checked.summary.row_count[rows]
    return float(MOST_UNSEEN * known * np.median(checked.sample_excess[rows] / by_entry))
