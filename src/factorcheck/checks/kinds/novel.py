"""New samples that hold something which the fitted ones lacked."""

from dataclasses import replace

import numpy as np

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.kinds.signal import NOTHING
from factorcheck.checks.new_samples import is_skewed, learnt_noise, means_differ
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import SD_PER_MAD, ratio
from factorcheck.core.types import Array
from factorcheck.results.residuals.novelty import cluster_of, most_varying, shared_residual

#: Fewer cannot show what is usual, unless the model says.
LEAST_SAMPLES = 10
#: Fewer samples that are alike may be so by chance.
LEAST_ALIKE = 5
#: A sample is novel from this many SDs above the known ones. Real cells have a long tail.
NOVEL_SCORE = 4.0
#: Its novelty must also exceed theirs by this much. Known cells seldom pass it, whatever their spread.
LEAST_NOVELTY = 0.1
#: That tail holds up to this part of known samples. More is a finding, and a warning from the second part.
KNOWN_TAIL, MANY = 0.01, 0.02
#: Known types that resemble a novel one lean its way. A sample must go this part of the way to be named.
PART_OF_THE_WAY = 0.6
#: From this median novelty most samples are novel. Cells of another donor reach about 0.1.
MOSTLY_NOVEL = 0.15
#: Known samples that a fit has not seen have less than this multiple of the loss that it left in its own.
MOST_UNSEEN = 2.0
#: The variance of a sample's loss over its expectation: 1 for large counts, and about this for small ones.
LOSS_VARIANCE = 2.0
#: The known samples are those below this score, as it settles in so many rounds.
KNOWN_SCORE, TRIMMINGS = 2.5, 5
#: So many features are named. If they hold this part of what most samples share, the fault is theirs.
NAMED_FEATURES, IN_A_FEW = 5, 0.5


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
    advice={
        "some": "They may be of a type or state that the fitted samples lack, or of poor quality. Do not "
        "rely on their scores; refit with such samples included.",
        "most": "They may be of a type, state or batch that the fit lacks or does not tell apart, or in "
        "other units. Do not rely on their scores; refit with such samples included.",
    },
)
def novel_samples(checked: CheckedView) -> Verdict:
    """Samples whose residuals are alike; or, without any, a batch whose loss is plainly too high."""
    rows = _rows_with_loss(checked)
    most = _most_for_known(checked, rows)
    if len(rows) < LEAST_SAMPLES and (np.isinf(most) or not len(rows)):
        return too_few(LEAST_SAMPLES, "new samples")
    return _by_novelty(checked, rows) or _by_excess(checked, rows, most) or _hidden_by_baselines(checked)


@replace(novel_samples, runs_at=55, is_root_cause=True)
def all_of_one_new_type(checked: CheckedView) -> Verdict:
    """Their own means describe such samples better than the model does, which would be blamed for it."""
    found = _by_novelty(checked, _rows_with_loss(checked)) if checked.beyond_means < NOTHING else None
    return found if found and found.case == "most" else _hidden_by_baselines(checked)


def _hidden_by_baselines(checked: CheckedView) -> Unable | None:
    record = checked.checkup.model.projection
    if not (record and record.new_groups):
        return None
    detail = (
        f"The baselines of {listing(record.new_groups)} took up what their samples share, so only a distinct "
        "cluster would show. To look further, map them as one of the known groups."
    )
    return Unable(detail, "low power")


def _rows_with_loss(checked: CheckedView) -> Array:
    return np.flatnonzero((checked.summary.row_count > 0) & (_column(checked, "divergence") != 0))


def _by_novelty(checked: CheckedView, rows: Array) -> Observation | None:
    novelty = _column(checked, "novelty")
    rows = rows[~np.isnan(novelty[rows])]
    if len(rows) < LEAST_SAMPLES or checked.is_binary:  # Samples without rare events are all alike.
        return None
    values = novelty[rows]
    typical = float(np.median(values))
    columns = most_varying(checked.view)
    are_most = typical > MOSTLY_NOVEL
    if are_most and is_skewed(checked):
        # Then known samples are alike too. If most are novel, even the lesser half shifts the means.
        are_most = means_differ(checked, columns, rows[values <= typical], as_a_type=True)
    known, spread = (0.0, _lower_spread(values, typical)) if are_most else _known_novelty(values)
    is_novel = values > known + max(LEAST_NOVELTY, 0.0 if are_most else NOVEL_SCORE * spread)
    if is_novel.any():
        is_novel &= values - known > PART_OF_THE_WAY * (np.median(values[is_novel]) - known)
    in_tail = KNOWN_TAIL * len(rows)
    if is_novel.sum() < max(in_tail + np.sqrt(in_tail), LEAST_ALIKE):
        return None
    is_shifted = means_differ(checked, columns, as_a_type=True)
    if not is_shifted and cluster_of(checked.residuals.source, checked.view) is None:
        return None
    named = rows[worst_first(values, is_novel)]
    ids, samples = checked.residuals.study.samples[checked.view.rows], checked.sample_names(named)
    shared = shared_residual(checked.residuals.source, checked.view, named)
    if are_most and np.square(shared).nlargest(NAMED_FEATURES).sum() > IN_A_FEW * np.square(shared).sum():
        return None
    features = shared[shared > 0].nlargest(NAMED_FEATURES).index
    evidence = Evidence.of_named("Novelty", "sample", ids, novelty, named).beside(known, "Known samples")
    message = (
        f"In view {checked.name!r}, {counted(len(named), 'new sample')} of {len(rows):,} depart from the fit "
        f"in the same way, with a novelty of up to {evidence.text()}: {listing(samples, 3)}."
    )
    if len(features):
        message += f" They have more {listing(features)} than it gives them."
    level, case = level_of(len(named) > MANY * len(rows)), "most" if are_most else "some"
    effect = len(named) / len(rows)
    return Observation(
        level, effect, message, samples=samples, features=features, case=case, evidence=evidence
    )


def _known_novelty(novelty: Array) -> tuple[float, float]:
    """The centre and SD of the known samples. The lower half stands for them at first."""
    is_known = novelty <= np.median(novelty)
    for _ in range(TRIMMINGS):
        centre = float(np.median(novelty[is_known]))
        spread = _lower_spread(novelty, centre)
        is_known = novelty <= centre + KNOWN_SCORE * spread
    return centre, spread


def _lower_spread(values: Array, centre: float) -> float:
    """The SD that the values below the centre show: novel samples are not among them."""
    return float(SD_PER_MAD * np.median(centre - values[values <= centre]))


def _by_excess(checked: CheckedView, rows: Array, most: float) -> Verdict:
    """A batch whose median excess is above `most`. Single samples are left to `sample_concentration`."""
    excess, known = np.nan_to_num(checked.sample_excess[rows], nan=np.inf, posinf=np.inf), most / MOST_UNSEEN
    if np.isinf(excess).all():
        return Unable("The loss of every sample is infinite.")
    by_chance = known * np.exp(NOVEL_SCORE * np.sqrt(_chance_variance(checked, rows)))
    is_novel = excess > np.maximum(most, by_chance)
    if np.median(excess[np.isfinite(excess)]) <= most or not is_novel.any():
        return None
    named = rows[worst_first(excess, is_novel)]
    ids, samples = checked.residuals.study.samples[checked.view.rows], checked.sample_names(named)
    evidence = Evidence.of_named(
        "Loss over what the model expects", "sample", ids, checked.sample_excess, named
    )
    message = (
        f"In view {checked.name!r}, {counted(len(named), 'new sample')} of {len(rows):,} fit worse than "
        f"comparable known ones: {listing(samples)}. The worst has {evidence.text()} times the loss that the "
        f"model expects, and a known one {evidence.text(known)}."
    )
    evidence, effect = evidence.beside(known, "Known samples"), len(named) / len(rows)
    return Observation("warning", effect, message, samples=samples, case="most", evidence=evidence)


def _column(checked: CheckedView, name: str) -> Array:
    """Of `Residuals.samples`, by row. An empty sample has a divergence of 0, and an infinite one is NaN."""
    return np.asarray(checked.residuals.samples.loc[checked.name, name].to_numpy()[checked.view.rows])


def _chance_variance(checked: CheckedView, rows: Array) -> Array:
    """Of each log excess in draws, in closed form: shallow samples, and those with gaps, scatter more."""
    size = checked.summary.row_count[rows]
    if checked.has_distribution:
        losses = _column(checked, "divergence")[rows]
        size = np.nan_to_num(ratio(losses, checked.sample_excess[rows]), nan=1.0)
    return np.asarray(LOSS_VARIANCE / size)


def _most_for_known(checked: CheckedView, rows: Array) -> float:
    """The highest typical excess that known samples could have, where the fit has learnt their noise."""
    model, family = checked.checkup.model, checked.view.family
    if checked.has_distribution:
        return np.inf if family.is_equidispersed else MOST_UNSEEN
    if not ((noise := learnt_noise(checked)).any() and len(rows)):
        return np.inf
    known = noise[noise > 0].mean() / 2
    if model.projection:  # The loadings' own error adds to the loss of unseen samples.
        known *= 1 + (checked.rank + 1) / max(model.projection.n_fitted - checked.rank - 1, 1)
    by_entry = _column(checked, "divergence")[rows] / checked.summary.row_count[rows]
    return float(MOST_UNSEEN * known * np.median(checked.sample_excess[rows] / by_entry))
