"""`stability`: which factors come back in other samples, and how much sharing chance alone gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, whole_number
from factorcheck.core.notes import Note, notes_from, notes_table
from factorcheck.core.progress import progress
from factorcheck.core.text import html_table, notes_text, paragraphs, percent, text_table, wrap
from factorcheck.core.types import Array
from factorcheck.fit.starts import generator
from factorcheck.linalg.matching import correlations, partners
from factorcheck.matrix.borrowed import one_call
from factorcheck.matrix.threads import in_order
from factorcheck.results.variance.build import require_threshold, variance_of
from factorcheck.selection.halves import Halver
from factorcheck.selection.refits import Refitter
from factorcheck.study.aligned import Study
from factorcheck.study.pairing import align
from factorcheck.study.prepare import as_model, prepare

#: The reproducibility from which a factor is called stable.
STABLE = 0.7
LEAST_SAMPLES = 8
#: The correlation that a factor has in common with others is held below 1, so that something is left.
MOST_COMMON = 0.999
#: Chance is at least this many standard errors of a correlation between unrelated scores.
NULL_ERRORS = 2


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """What refitting showed.

    Attributes:
        factors: By factor: `reproducibility` from 0 to 1, its `lowest` value in any split, the `chance` level
            that a wrong partner reaches, and whether it is `stable`.
        refits: Splits x factors: the values of which `reproducibility` is the mean.
        sharing: By view, and pooled: the model's `shared_share`, its `chance` level in fits to shuffled
            views, and the `excess`. Empty for one view.
        notes: What was assumed or left out.
    """

    factors: pd.DataFrame
    refits: pd.DataFrame
    sharing: pd.DataFrame
    notes: pd.DataFrame

    def _headline(self) -> str:
        stable = f"{self.factors['stable'].sum()} of {counted(len(self.factors), 'factor')}"
        return f"Stability: {stable} came back in separate halves of the samples"

    def __repr__(self) -> str:
        rows = [["factor", "reproducibility", "lowest", "chance", "stable"]]
        for name, *values, stable in self.factors.itertuples():
            rows.append([name, *(f"{value:.2f}" for value in values), "yes" if stable else "no"])
        legend = (
            f"Correlations of scores over {counted(len(self.refits), 'split')}. A stable factor reaches "
            f"{STABLE} and exceeds chance; it may still be technical."
        )
        shares = [["view", "shared share", "shuffled", "excess"]]
        shares += [[name, *map(percent, values)] for name, *values in self.sharing.itertuples()]
        return paragraphs(
            f"{self._headline()}\n{text_table(rows)}\n{wrap(legend, '  ')}",
            f"Sharing, beside fits to shuffled views\n{text_table(shares)}" if len(self.sharing) else "",
            notes_text(self.notes),
        )

    def _repr_html_(self) -> str:
        return (
            html_table(self._headline(), self.factors)
            + html_table("Sharing, beside fits to shuffled views", self.sharing.map(percent))
            + html_table("Notes", self.notes)
        )


@one_call()
def stability(
    model: Any,
    data: Any = None,
    *,
    n_splits: int = 5,
    n_shuffles: int = 3,
    subject: str | None = None,
    active_share: float | None = None,
    match: str = "id",
    seed: int = 0,
    **keywords: Any,
) -> Stability:
    """Refit a model to separate halves of its samples, and to shuffled views.

    Args:
        model: A `Model`, or a path or object that `read_model` opens. Our own are refitted as they were.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        n_splits: Random splits of the samples. Each costs two fits to half the data.
        n_shuffles: Fits to views whose rows were shuffled independently. 0 leaves sharing out.
        subject: The metadata column whose samples stay in the same half. By default it is sought.
        active_share: See `decompose`.
        match: See `decompose`.
        seed: For the splits, the shuffles and the starts.
        **keywords: Arguments of the fitter, to use in place of the model's own.
    """
    for name, value, least in (("n_splits", n_splits, 1), ("n_shuffles", n_shuffles, 0), ("seed", seed, 0)):
        whole_number(name, value, least)
    require_threshold(active_share)
    model = as_model(model, data)
    study = prepare(model, data, match=match)
    scores = np.zeros((len(study.samples), len(study.factors)))
    for view in study.views.values() if model.has_common_scores else ():
        scores[view.rows] = view.scores
    refitter = Refitter.of(study, scores, keywords, seed)
    for name, own in refitter.views.items():
        if len(own.rows) < LEAST_SAMPLES:
            raise InputError(
                f"View {name!r} has {counted(len(own.rows), 'sample')} to refit, too few to split in halves: "
                f"that takes {LEAST_SAMPLES}. Leave the view out of the data."
            )

    scores = scores[refitter.places]
    halver = Halver.of(study, refitter, scores, subject)
    n_shuffles *= len(study.views) > 1
    # A fit needs every group, for its intercepts. A group of one says nothing about the factors.
    alone = np.bincount(refitter.groups)[refitter.groups] == 1
    firsts = [halver.deal(generator(seed, 0, number)) for number in range(n_splits)]
    halves = [half | alone for first in firsts for half in (first, ~first)]

    def refit(number: int) -> Array:
        """The scores under a fit to a half; after the halves, the shared shares of a shuffle."""
        random = generator(seed, 1, number)
        if number < len(halves):
            return refitter.scores(refitter.fit(refitter.only(halves[number]), random)[0])
        return _shared_shares(align(*refitter.fit(refitter.shuffled(random), random)), active_share)

    found, count = [], len(halves) + n_shuffles
    with progress("Refitting", count) as advance:
        for outcome in (in_order if refitter.runs_side_by_side else map)(refit, range(count)):
            found.append(outcome)
            advance()
    splits = [_agreement(refitter, scores, found[at : at + 2]) for at in range(0, len(halves), 2)]
    likeness, rivals = np.array(splits).transpose(1, 0, 2)
    mean, chance = likeness.mean(axis=0), rivals.mean(axis=0)
    columns = {"reproducibility": mean, "lowest": likeness.min(axis=0), "chance": chance}
    factors = pd.DataFrame(columns, index=study.factors).assign(stable=(mean >= STABLE) & (mean > chance))
    notes = [*refitter.notes, *halver.notes]
    if (used := len(refitter.places)) < len(study.samples):
        message = f"The refits used {used:,} of the {len(study.samples):,} samples."
        notes.append(Note("", "stability", message))
    refits = pd.DataFrame(likeness, pd.RangeIndex(1, n_splits + 1, name="split"), study.factors)
    sharing = _sharing_table(study, found[len(halves) :], active_share)
    # What else there is to say of the model and its data, their check says.
    said = set(notes_from(model.notes))
    notes += [
        own for own in study.notes if own not in said and (own.level == "warning" or own.topic == "unmatched")
    ]
    return Stability(factors, refits, sharing, notes_table(notes))


def _agreement(refitter: Refitter, scores: Array, halves: list[Array]) -> tuple[Array, Array]:
    """For each factor, how well two fits with no sample in common agree on it; and on a wrong partner.

    Resamples that overlap would have noise in common, and so would agree on factors fitted to it.
    """

    def alike(one: Array, other: Array) -> Array:
        found = correlations(one, other, refitter.groups)
        return np.maximum(found, 0) if refitter.method.has_fixed_signs else np.abs(found)

    matched = [np.pad(own, ((0, 0), (0, 1)))[:, partners(alike(scores, own))] for own in halves]
    between = alike(*matched)
    likeness = np.min([between.diagonal(), *(alike(scores, own).diagonal() for own in matched)], axis=0)
    wrong = np.hstack([_off_diagonal(between), _off_diagonal(between.T)])
    if not wrong.size:
        wrong = np.zeros((1, 1))
    # What a factor has in common with most others, such as the samples' depth, is no credit to it.
    common = np.minimum(np.median(wrong, axis=1), MOST_COMMON)
    own, rival = ((values - common) / (1 - common) for values in (likeness, wrong.max(axis=1)))
    return own.clip(0, 1), rival.clip(min(NULL_ERRORS / np.sqrt(len(scores)), 1), 1)


def _off_diagonal(square: Array) -> Array:
    return np.asarray(square[~np.eye(len(square), dtype=bool)].reshape(len(square), len(square) - 1))


def _shared_shares(study: Study, active_share: float | None) -> Array:
    variance = variance_of(study, active_share)
    return np.append(variance.headline["shared"], variance.pooled_headline.loc["equal", "shared"])


def _sharing_table(study: Study, shuffles: list[Array], active_share: float | None) -> pd.DataFrame:
    names = pd.Index([*study.views, "pooled" if "pooled" not in study.views else "(pooled)"], name="view")
    if not shuffles:
        return pd.DataFrame(index=names[:0], columns=["shared_share", "chance", "excess"], dtype=float)
    observed, chance = _shared_shares(study, active_share), np.mean(shuffles, axis=0)
    return pd.DataFrame({"shared_share": observed, "chance": chance, "excess": observed - chance}, names)
