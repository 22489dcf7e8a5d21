"""Residuals that follow the samples' place in space, time or run order."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from factorcheck.checks.chance import chance_of
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit, of_panel
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import listing
from factorcheck.core.types import Array
from factorcheck.stats.association import ranks_of

LEAST_SAMPLES, MOST_SAMPLES = 20, 5000
#: The ring around a spot of a hexagonal array.
NEIGHBOURS = 6
#: Moran's I from which a pattern gets a warning, and a note.
SERIOUS, NOTABLE = 0.3, 0.15
MOST_NAMED = 20


@Kind(
    "Place of samples",
    "Pattern in space or time",
    order=135,
    scope=each_view,
    chart="structure",
    needs=[inexact_fit],
    remark=of_panel,
    advice={
        "pattern": "The factors miss a region, a gradient or a drift. If it is biology, try more "
        "factors{option}; if it is technical, correct for it and refit.",
        "error": "The quality of the samples may vary from place to place, or the factors suit some regions "
        "less. Look at the worst-fitted samples.",
    },
)
def sample_pattern(checked: CheckedView) -> Verdict:
    """Moran's I of each leftover component, and of the samples' excess, against shuffled places."""
    coordinates = checked.checkup.coordinates
    if coordinates is None:
        return Unable("No coordinates were given for the samples.")
    panel, patterns, rng = checked.panel, checked.clear_patterns, checked.rng()
    places = coordinates.to_numpy()[panel.places]
    # In random order, so that ties in place are not broken by the order of the rows.
    rows = rng.permutation(np.flatnonzero(~np.isnan(places).any(axis=1)))[:MOST_SAMPLES]
    if len(rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples with coordinates")
    excess = np.nan_to_num(checked.sample_excess[panel.rows], nan=np.inf)
    # Ranks keep a few extreme neighbours from making a pattern.
    values = ranks_of(np.column_stack([patterns.samples, excess])[rows])
    values = values - values.mean(axis=0)
    neighbours = _neighbours(places[rows], rng)
    observed = _morans_i(values, neighbours)
    chance = chance_of(
        observed, lambda: _morans_i(rng.permutation(values), neighbours), values.size, len(observed)
    )
    found = worst_first(observed, chance.is_beyond & (observed > NOTABLE))
    if not len(found):
        return None
    # A pattern that names features says more than the size of the errors does.
    found = found[np.argsort(found == len(observed) - 1, kind="stable")]
    labels = [*(f"Leftover pattern {own + 1}" for own in range(len(observed) - 1)), "Size of the errors"]
    evidence = Evidence.of_named("Likeness of neighbours (Moran's I)", "", labels, observed, found)
    evidence = evidence.beside(chance.limit[found[0]], "Shuffled places")
    features: Sequence[object] = ()
    if is_pattern := found[0] < len(observed) - 1:
        weights = np.abs(patterns.features[:, found[0]])
        features = list(checked.view.features[np.argsort(-weights)[:MOST_NAMED]])
    what = (
        f"a leftover pattern, strongest in {listing(features[:4])}"
        if is_pattern
        else "how well they are fitted"
    )
    message = (
        f"In view {checked.name!r}, neighbouring samples are alike in {what}: Moran's I is "
        f"{evidence.text()}, and shuffled places reach {evidence.text(evidence.limit)}."
    )
    effect, case = evidence.values[0], "pattern" if is_pattern else "error"
    level, words = (
        level_of(is_pattern and effect > SERIOUS and checked.leaves_a_pattern),
        {"option": checked.checkup.rank_option(len(found))},
    )
    return Observation(level, effect, message, features=features, case=case, words=words, evidence=evidence)


def _neighbours(places: Array, rng: np.random.Generator) -> Array:
    """Samples x `NEIGHBOURS`. Samples at one time point get random partners among each other."""
    apart = places + 1e-9 * (np.ptp(places) or 1.0) * rng.standard_normal(places.shape)
    return np.asarray(KDTree(apart).query(apart, NEIGHBOURS + 1)[1][:, 1:])


def _morans_i(centred: Array, neighbours: Array) -> Array:
    products = (centred * centred[neighbours].mean(axis=1)).sum(axis=0)
    return np.asarray(products / np.maximum(np.square(centred).sum(axis=0), 1e-300))
