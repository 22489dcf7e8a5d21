"""`markers` and `enrich`, and what a check knows of its factors."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, whole_number
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.types import Array
from factorcheck.io.feature_tables import read_gene_sets
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.model import Model
from factorcheck.results.meaning.effects import Effects
from factorcheck.results.meaning.enrichment import COLUMNS, Membership, adjusted, match_sets, set_tests
from factorcheck.results.meaning.names import Annotation, annotate, with_feature_metadata
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.results.residuals.structure import Structure, fitted_rank
from factorcheck.study.prepare import as_model, prepare

MARKERS = 50
LEFTOVER = "leftover {}"


@one_call()
def markers(model: Any, data: Any = None, *, n: int = MARKERS, feature_metadata: Any = None) -> pd.DataFrame:
    """The features that tell each factor from the others, best first.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes. With data, each feature is weighed against its own noise.
        n: How many to list for each factor in each view, at most.
        feature_metadata: See `check`.

    Returns:
        The columns `view`, `factor`, `feature`, `effect` and `name`. In a signed model, `effect` is about the
            feature's correlation with the factor. In a non-negative one, it is the log2 fold by which the
            factor raises the feature above what the other factors give it.
    """
    whole_number("n", n)
    model = _with_factors(as_model(model, data))
    if model.scores is not None and (data is not None or model.data is not None):
        return Meaning.of(ResidualSource(prepare(model, data)), feature_metadata).markers(n)
    annotations, markings = {}, {}
    for view, loadings in model.loadings.items():
        annotations[view] = Annotation(loadings.index, pd.DataFrame(index=range(len(loadings))))
        mse = _noise_of_weights(model, view)
        fit = model.feature_terms(view) if model.scores is None else model.predictor(view)
        markings[view] = Effects(fit, model.nonnegative, mse, np.ones(len(loadings), bool)).marking
    return _marker_table(
        model, markings, with_feature_metadata(annotations, model.views, feature_metadata), n
    )


@one_call()
def enrich(
    model: Any, data: Any, gene_sets: Any, *, feature_metadata: Any = None, seed: int = 0
) -> pd.DataFrame:
    """Which gene sets each factor moves more than it moves the other fitted features.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes, or None if the model holds its data. Their residuals tell how
            much each set moves together anyway.
        gene_sets: A GMT file, a dict of lists, or a table of set and feature.
        feature_metadata: See `check`.
        seed: For the subsample of a large view.

    Returns:
        The columns `view`, `factor`, `set`, `n_features`, `direction`, `effect`, `p`, `q` and
            `leading_features`, with each factor's smallest `p` first. `attrs["notes"]` says how many matched.
    """
    whole_number("seed", seed, least=0)
    sets = read_gene_sets(gene_sets)
    study = prepare(_with_factors(as_model(model, data)), data)
    return Meaning.of(ResidualSource(study, seed=seed), feature_metadata, sets).enrichment()


@dataclass(frozen=True, eq=False)
class Meaning:
    """Names, markers and gene sets of one study."""

    source: ResidualSource
    annotations: dict[str, Annotation]
    members: dict[str, Membership] = field(default_factory=dict)
    #: For each view, how many features matched the gene sets, or why none could be tested.
    notes: list[Note] = field(default_factory=list)
    #: By view, the ids that are named neither as markers nor as leading features.
    hidden: dict[str, pd.Index] = field(default_factory=dict)

    @classmethod
    def of(
        cls, source: ResidualSource, feature_metadata: Any = None, gene_sets: pd.DataFrame | None = None
    ) -> "Meaning":
        """Match the annotation and the sets, which refuses those that do not fit."""
        annotations = annotate(source.study, feature_metadata)
        varies = {name: view.summary.total_ss > 0 for name, view in source.study.views.items()}
        if gene_sets is None:
            return cls(source, annotations)
        return cls(source, annotations, *match_sets(gene_sets, annotations, varies))

    def _is_named(self, view: str) -> Array:
        return np.asarray(~self.annotations[view].ids.isin(self.hidden.get(view, [])))

    @cached_property
    def effects(self) -> dict[str, Effects]:
        """By view; empty for a model without loadings."""
        source, model = self.source, self.source.study.model
        return {
            name: Effects(
                view.predictor,
                model.nonnegative,
                source.rmse(view) ** 2,
                view.summary.total_ss > 0,
                model.is_projected,
            )
            for name, view in source.study.views.items()
            if not view.parts
        }

    def markers(self, n: int = MARKERS) -> pd.DataFrame:
        """What `fc.markers` returns."""
        markings = {
            view: own.marking * self._is_named(view)[:, None] if view in self.hidden else own.marking
            for view, own in self.effects.items()
        }
        return _marker_table(self.source.study.model, markings, self.annotations, n)

    def enrichment(self, structure: Structure | None = None) -> pd.DataFrame:
        """What `fc.enrich` returns; and then the components of a `structure` that are above chance."""
        study, of_factors, of_leftovers = self.source.study, [], []
        for name, matched in self.members.items():
            members = replace(matched, is_named=self._is_named(name)[matched.columns])
            view = study.view(name)
            residuals = self.source.panel(view).centred()
            df = len(residuals) - fitted_rank([view]) - len(view.intercepts)
            if name in self.effects:
                effects = pd.DataFrame(self.effects[name].standardised, columns=study.factors)
                of_factors.append(
                    set_tests(members, effects, residuals, df, self.source.seed).assign(view=name)
                )
            if structure is not None:
                effects, rest = _leftovers(structure, name, residuals)
                tests = set_tests(members, effects, rest, df - effects.shape[1], self.source.seed)
                of_leftovers.append(tests.assign(view=name))
        parts = [adjusted(tests) for tests in (of_factors, of_leftovers) if any(map(len, tests))]
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
        table.attrs["notes"] = notes_table(self.notes).to_dict("records")
        return table


def _leftovers(structure: Structure, view: str, residuals: Array) -> tuple[pd.DataFrame, Array]:
    """Each feature's correlation with the components above chance, and the residuals without them."""
    table = structure.table[structure.table.index.get_level_values("view") == view].droplevel("view")
    strong = table.index[table["singular_value"] > table["chance"]]
    vectors = structure.feature_vectors[view][strong].to_numpy(np.float32)
    effects = vectors * table.loc[strong, "singular_value"].to_numpy() / np.sqrt(len(residuals))
    return pd.DataFrame(
        effects, columns=strong.map(LEFTOVER.format)
    ), residuals - residuals @ vectors @ vectors.T


def _with_factors(model: Model) -> Model:
    if model.parts:
        raise InputError("A model given by its fitted matrices has no loadings. Pass scores and loadings.")
    return model


def _noise_of_weights(model: Model, view: str) -> Array | None:
    """A signed model's weights under squared error are its noise precisions."""
    if model.nonnegative or view not in model.weights or not model.losses[view].is_quadratic:
        return None
    with np.errstate(divide="ignore"):
        return np.asarray(1 / model.weights[view].to_numpy())


def _marker_table(
    model: Model, markings: dict[str, Array], annotations: dict[str, Annotation], n: int
) -> pd.DataFrame:
    records = []
    for view, marking in markings.items():
        ids, names = annotations[view].ids, annotations[view].names
        place = max(len(ids) - n, 0)
        for factor, column in zip(model.factors, marking.T, strict=True):
            size = np.abs(column)
            best = np.flatnonzero((size > 0) & (size >= np.partition(size, place)[place]))
            best = best[np.argsort(-size[best], kind="stable")[:n]]
            records += [
                (view, factor, *row) for row in zip(ids[best], column[best], names[best], strict=True)
            ]
    return pd.DataFrame(records, columns=["view", "factor", "feature", "effect", "name"]).astype(
        {"effect": float}
    )
