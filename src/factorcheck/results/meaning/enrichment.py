"""A competitive test of gene sets that allows for correlation within a set, after Wu and Smyth's camera."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from scipy import sparse
from scipy.special import ndtri, stdtr

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_text
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.results.meaning.names import Annotation

COLUMNS = ["view", "factor", "set", "n_features", "direction", "effect", "p", "q", "leading_features"]
#: A set needs this many of a view's features, and as many outside it.
LEAST_FEATURES = 3
#: The correlation that any set is taken to have at least, as in camera.
LEAST_CORRELATION = 0.01
#: More samples are mixed at random into this many. The degrees of freedom allow for it.
SKETCH_ROWS = 128
#: Leading features are listed for the sets with p under `LISTED_P`, and for each factor's first sets.
LEADING, LISTED_P, LISTED_SETS = 5, 0.05, 10
_SPELLING_TABLE = (
    "`feature_metadata` (--feature-metadata): a table of the features' ids and their spelling in the sets"
)


@dataclass(frozen=True, eq=False)
class Membership:
    """The sets that can be tested in one view."""

    sets: pd.Index
    #: The view's columns that form the background.
    columns: Array
    #: Sets x those columns, of ones.
    matrix: sparse.csr_array
    names: Array
    #: Which of them may be listed as leading features.
    is_named: Array


def match_sets(
    gene_sets: pd.DataFrame, annotations: dict[str, Annotation], varies: dict[str, Array]
) -> tuple[dict[str, Membership], list[Note]]:
    """For each view that the sets are about, its members that vary; and a note on every view."""
    sets, members = gene_sets["set"].cat, gene_sets["feature"].cat
    shape = len(sets.categories), len(members.categories)
    listed = sparse.csr_array((np.ones(len(gene_sets), np.float32), (sets.codes, members.codes)), shape)
    listed.data[:] = 1
    found, notes, overlap = {}, [], 0
    for view, annotation in annotations.items():
        columns = np.flatnonzero(varies[view])
        through, places = _best_spelling(annotation, members.categories)
        matched = np.flatnonzero(places[columns] >= 0)
        pairs = np.ones(len(matched), np.float32), (places[columns][matched], matched)
        matrix = listed @ sparse.csr_array(pairs, (shape[1], len(columns)))
        sizes, overlap = np.diff(matrix.indptr), overlap + len(matched)
        kept = np.flatnonzero(np.minimum(sizes, len(columns) - sizes) >= LEAST_FEATURES)
        if len(kept):
            message = (
                f"{len(matched):,} of the {counted(len(columns), 'fitted feature')} that vary matched a gene "
                f"set, by {through}. {len(kept):,} of {counted(shape[0], 'set')} had {LEAST_FEATURES} or "
                "more of them, and could be tested."
            )
            names = annotation.names.to_numpy(object)[columns]
            is_named = np.ones(len(columns), bool)
            found[view] = Membership(sets.categories[kept], columns, matrix[kept], names, is_named)
        else:
            message = (
                f"No gene set was tested in this view: {len(matched):,} of the "
                f"{counted(len(columns), 'fitted feature')} that vary matched one, and a set needs "
                f"{LEAST_FEATURES} of them, and as many outside it. The view has "
                f"{listing(annotation.ids, 3)}; the sets have {listing(members.categories, 3)}. If these are "
                f"genes under other ids or of another species, pass {_SPELLING_TABLE}."
            )
        notes.append(Note(view, "gene_sets", message))
    if not found:
        ours = "; ".join(f"{view!r} has {listing(own.ids, 3)}" for view, own in list(annotations.items())[:4])
        cause = (
            f"No gene set has {LEAST_FEATURES} or more of the fitted features, and as many outside it"
            if overlap
            else "The gene sets and the fitted features have no id in common"
        )
        raise InputError(
            f"{cause}: the sets have {listing(members.categories, 3)}; view {ours}. Pass {_SPELLING_TABLE}."
        )
    return found, notes


def _best_spelling(annotation: Annotation, members: pd.Index) -> tuple[str, Array]:
    """Whichever of the ids and the annotation's columns names most members; and each feature's member."""
    spellings = [("id", pd.Series(annotation.ids))]
    for name, column in annotation.table.items():
        # Counts and positions would match Entrez ids by chance.
        if column.dtype.kind == "O" or any(word in str(name).lower() for word in ("id", "entrez")):
            spellings.append((f"the column {name!r}", column))
    spellings += [(f"name without the prefix {genome}_", own) for genome, own in annotation.by_genome.items()]
    found = [
        (label, members.get_indexer(column.astype(object).map(as_text, na_action="ignore").astype(object)))
        for label, column in spellings
    ]
    return max(found, key=lambda own: len(np.unique(own[1][own[1] >= 0])))


def set_tests(
    members: Membership, effects: pd.DataFrame, residuals: Array, degrees_of_freedom: int, seed: int
) -> pd.DataFrame:
    """Whether each set's `effects` (features x factors, on the scale of correlations) differ from the rest's.

    `residuals` are samples x features, each feature with a mean square of 1.
    """
    effects = effects.iloc[members.columns]
    effects = effects.loc[:, effects.max() > effects.min()]
    values, total = effects.to_numpy(), len(effects)
    sizes = np.diff(members.matrix.indptr)[:, None]
    independent = 1 / sizes + 1 / (total - sizes)

    def difference(columns: Array) -> Array:
        return np.asarray(members.matrix @ (columns - columns.mean(axis=0)) * independent)

    # Normal scores, so that one extreme feature cannot carry a set.
    scores = ndtri((effects.rank().to_numpy() - 0.5) / total)
    shift, effect = difference(scores), difference(values)
    within = (total * scores.var(axis=0) - np.square(shift) / independent).clip(min=0) / (total - 2)
    mixed = _sketch(residuals, seed).T[members.columns]
    moving = ratio(np.square(difference(mixed)).sum(axis=1, keepdims=True), mixed.var(axis=0).sum())
    inflated = np.fmax(moving, independent * (1 + (sizes - 1) * LEAST_CORRELATION))
    # A set that another factor moves leaks into this one, as far as their scores correlate by chance.
    chance = 1 / max(degrees_of_freedom, 1)
    spread = np.fmax(np.square(scipy.stats.median_abs_deviation(values, scale="normal")), chance)
    leak = (np.square(effect).sum(axis=1, keepdims=True) - np.square(effect)) * chance / spread
    df = max(min(degrees_of_freedom, SKETCH_ROWS, total - 2), 1)
    t = np.abs(shift) / np.sqrt(np.fmax(within * inflated + leak, np.finfo(float).tiny))
    p = 2 * stdtr(df, -t)
    order = np.argsort(-t, axis=0, kind="stable")
    rows, factors = order.T.ravel(), np.repeat(np.arange(values.shape[1]), len(sizes))
    is_up = shift[rows, factors] > 0
    is_listed = (p[rows, factors] < LISTED_P) | (np.arange(len(rows)) % len(sizes) < LISTED_SETS)
    leading = np.full(len(rows), "", object)
    for k, own in enumerate(scores.T):
        for sign in (1, -1):
            chosen = np.flatnonzero(is_listed & (factors == k) & (is_up == (sign > 0)))
            leading[chosen] = _leading(members, rows[chosen], sign * own)
    return pd.DataFrame(
        {
            "factor": effects.columns[factors],
            "set": members.sets[rows],
            "n_features": sizes[rows, 0],
            "direction": np.array(["down", "up"], object)[is_up.astype(int)],
            "effect": (shift / np.sqrt(scores.var(axis=0)))[rows, factors],
            "p": p[rows, factors],
            "leading_features": leading,
        }
    )


def _sketch(residuals: Array, seed: int) -> Array:
    if len(residuals) <= SKETCH_ROWS:
        return residuals
    mixing = np.random.default_rng(seed).standard_normal((SKETCH_ROWS, len(residuals)), np.float32)
    return np.asarray(mixing @ residuals)


def _leading(members: Membership, sets: Array, scores: Array) -> list[str]:
    """The names of each set's members with the highest scores."""
    order = np.argsort(-scores, kind="stable")
    order = order[members.is_named[order]]
    ranked = members.matrix[sets][:, order]
    ranked.sort_indices()
    names = members.names[order]
    spans = zip(ranked.indptr[:-1].tolist(), ranked.indptr[1:].tolist(), strict=True)
    return [", ".join(names[ranked.indices[start : min(start + LEADING, end)]]) for start, end in spans]


def adjusted(tests: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables of `set_tests` as one, with Benjamini and Hochberg's q over all of it."""
    table = pd.concat(filter(len, tests), ignore_index=True)
    return table.assign(q=scipy.stats.false_discovery_control(table["p"].to_numpy(float)))[COLUMNS]
