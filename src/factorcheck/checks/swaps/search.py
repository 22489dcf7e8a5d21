"""`find_swaps`: each view against the other views, and against the model's scores."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from factorcheck.checks.finding import LOW_POWER, Evidence, Finding, Outcome, Status
from factorcheck.checks.swaps.embedding import Embedding, embed
from factorcheck.checks.swaps.pairs import random_pairs, screen_pairs
from factorcheck.core.errors import listing
from factorcheck.core.types import Array
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.results.residuals.result import Residuals
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import Sampler

KIND = "sample_swap"
LEAST_SAMPLES = 12
#: Scores were fitted to the very rows that they are compared with, so more evidence is asked of them.
MODEL_MARGIN = 4.0
#: A view whose evidence for a pair is this near the best view's may as well be the one out of line.
RIVAL = 0.8
#: Random pairs that show, to about 1%, how many swaps fall among the samples that other views have.
COVERAGE_PAIRS = 4000

Pair = tuple[int, int]


@dataclass(frozen=True)
class Screen:
    """What one view showed. Pairs are positions in `Study.samples`, with their evidence."""

    against_views: dict[Pair, float]
    against_model: dict[Pair, float]
    #: The fractions of planted swaps that were found: made before the fit (NaN if the view has nothing to
    #: be compared with), and after it.
    power_before: float
    power_after: float


def find_swaps(
    residuals: Residuals,
    *,
    skip_views: Collection[str] = (),
    seed: int = 0,
    confirm: Callable[[str, Pair], bool] = lambda view, pair: True,
) -> tuple[list[Finding], list[Outcome]]:
    """One finding for each swapped pair, the clearest first, and one outcome for each view.

    Views in `skip_views` are neither examined nor used to judge the others. A pair that a view shows against
    the model's scores is kept only if `confirm` agrees.
    """
    study = residuals.study
    sampler = Sampler(study, residuals.outliers, seed)
    embeddings, reasons = {}, {}
    with single_blas_thread():
        for name, view in study.views.items():
            if name in skip_views:
                reasons[name] = "Another finding about this view has to be put right first."
            elif len(view.rows) < LEAST_SAMPLES:
                reasons[name] = f"It needs {LEAST_SAMPLES} samples or more."
            elif (found := embed(sampler, view, np.random.default_rng(seed))) is None:
                reasons[name] = "Nothing varies in this view, or its samples have too few counts."
            elif len(found.places) < LEAST_SAMPLES:
                reasons[name] = f"It needs {LEAST_SAMPLES} well-observed samples or more."
            else:
                embeddings[name] = found
        screens = {name: _screen(sampler, name, embeddings) for name in embeddings}
    for name, screen in screens.items():
        kept = {pair: own for pair, own in screen.against_model.items() if confirm(name, pair)}
        screens[name] = replace(screen, against_model=kept)
    findings = list(_findings(study, screens, embeddings))
    named = {view for finding in findings for view in finding.views}
    outcomes = {name: Outcome(KIND, name, "not run", detail=reason) for name, reason in reasons.items()}
    for name, screen in screens.items():
        outcomes[name] = _outcome(name, screen, name in named, embeddings[name].subsample)
    return findings, [outcomes[name] for name in study.views]


def _screen(sampler: Sampler, name: str, embeddings: dict[str, Embedding]) -> Screen:
    study = sampler.study
    own, view = embeddings[name], study.views[name]
    groups = view.groups[study.row_of_sample(view)[own.places]]
    indicators = (groups[:, None] == np.unique(groups)[1:]).astype(float)
    skewed = any(embedding.is_skewed for embedding in embeddings.values())
    rng, n = np.random.default_rng(sampler.seed), len(own.places)

    def compare(rows: Array, terms: list[Array], found: dict[Pair, float], margin: float = 0.0) -> float:
        """Adds to `found`, and gives the fraction of swaps among `rows` that would have been found."""
        predictors = np.hstack([_balanced(block) for block in (*terms, indicators[rows])])
        pairs, evidence, power = screen_pairs(
            own.coordinates[rows], predictors, sampler.priority[own.places[rows]], rng, margin, skewed
        )
        for (one, other), strength in zip(own.places[rows[pairs.T]].tolist(), evidence.tolist(), strict=True):
            found[one, other] = max(found.get((one, other), 0.0), strength)
        return power

    against_views: dict[Pair, float] = {}
    against_model: dict[Pair, float] = {}
    others = [embedding for other, embedding in embeddings.items() if other != name]
    before = [(rows, compare(rows, terms, against_views)) for rows, terms in _references(own, others)]
    after = compare(np.arange(n), own.model_terms, against_model, MODEL_MARGIN)
    # Any pair of the view's samples may be swapped; its chance is that of the best comparison that has both.
    pairs = random_pairs(n, COVERAGE_PAIRS, rng)
    chances = [power * np.isin(pairs, rows).all(axis=0) for rows, power in before]
    power_before = float(np.max(chances, axis=0).mean()) if before else np.nan
    placed = float(n / np.count_nonzero(view.summary.row_count)) ** 2
    power_after = float(np.fmax(power_before, after))
    return Screen(against_views, against_model, placed * power_before, placed * power_after)


def _balanced(block: Array) -> Array:
    """Centred, with a total variance of 1, so that no view outweighs another by its size."""
    centred = block - block[0]
    centred -= centred.mean(axis=0)
    return np.asarray(centred / (np.linalg.norm(centred) or 1.0))


def _references(own: Embedding, others: list[Embedding]) -> Iterator[tuple[Array, list[Array]]]:
    """Rows of a view, with the coordinates of those samples in every other view that has them all.

    First the samples that all views have; then, where views lack samples, those of each other view.
    """
    held = [np.isin(own.places, other.places) for other in others]
    tried: list[Array] = []
    for wanted in [reduce(np.logical_and, held), *held] if held else []:
        if wanted.sum() >= LEAST_SAMPLES and not any(np.array_equal(wanted, seen) for seen in tried):
            tried.append(wanted)
            rows, places = np.flatnonzero(wanted), own.places[wanted]
            holders = [other for other, has in zip(others, held, strict=True) if has[wanted].all()]
            yield rows, [other.coordinates[np.searchsorted(other.places, places)] for other in holders]


def _findings(
    study: Study, screens: dict[str, Screen], embeddings: dict[str, Embedding]
) -> Iterator[Finding]:
    strength: dict[Pair, float] = {}
    for screen in screens.values():
        for pair, evidence in (*screen.against_views.items(), *screen.against_model.items()):
            strength[pair] = max(strength.get(pair, 0.0), evidence)
    taken: set[int] = set()
    for pair in sorted(strength, key=lambda pair: -strength[pair]):
        if taken.isdisjoint(pair):
            taken.update(pair)
            holders = [name for name, own in embeddings.items() if np.isin(pair, own.places).all()]
            views, verdict = _blame(pair, {name: screens[name] for name in holders})
            one, other = (str(study.samples[place]) for place in pair)
            by_view = {
                name: max(
                    screens[name].against_views.get(pair, 0.0), screens[name].against_model.get(pair, 0.0)
                )
                for name in dict.fromkeys([*views, *holders])
            }
            shown = Evidence.of_values("Log likelihood ratio of the swap", by_view, "view", len(views))
            message = (
                f"The samples {one!r} and {other!r} fit each other's place better than their own {verdict} "
                f"(log likelihood ratio {shown.text()})."
            )
            yield Finding(KIND, "warning", views, (one, other), (), (), strength[pair], message, shown)


def _blame(pair: Pair, screens: dict[str, Screen]) -> tuple[tuple[str, ...], str]:
    """The views that may be out of line, the likeliest first, and the words for it."""
    by_views = {name: screen.against_views.get(pair, 0.0) for name, screen in screens.items()}
    by_model = {name: screen.against_model.get(pair, 0.0) for name, screen in screens.items()}
    if not any(by_views.values()):
        views = sorted(filter(by_model.__getitem__, screens), key=lambda name: -by_model[name])
        return tuple(views), f"in {listing(views)}, judged by the model's scores"
    best = max(by_views.values())
    rivals = [name for name in screens if len(screens) == 2 or by_views[name] >= RIVAL * best]
    rivals.sort(key=lambda name: (-by_model[name], -by_views[name]))
    if len(rivals) == 1:
        return tuple(rivals), f"in {rivals[0]!r}, judged by the other views"
    return tuple(rivals), f"in one of {listing(rivals)}; the data cannot tell which"


def _outcome(name: str, screen: Screen, found: bool, subsample: str) -> Outcome:
    after = f"{screen.power_after:.0%} of those made after the fit"
    if np.isnan(screen.power_before):
        power = 0.0
        detail = (
            "A swap made before the fit cannot be seen without another view of these samples. "
            f"Of planted swaps, it found {after}."
        )
    else:
        power = screen.power_before
        detail = f"It found {power:.0%} of planted swaps between random samples, and {after}."
    status: Status = "found" if found else "low power" if power < LOW_POWER else "passed"
    return Outcome(KIND, name, status, power, f"{detail} {subsample}".strip())
