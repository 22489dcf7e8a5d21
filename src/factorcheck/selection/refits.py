"""Fitting a model's method again, to some of its samples or to shuffled views."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.fit.projection import project_model
from factorcheck.fit.ranks.fitters import prepare_fitter, require_keywords, setting_names
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.selection.principal import fit_principal, principal_weights
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import subsample

#: Refits use at most this many samples, and stored entries.
MOST_SAMPLES, MOST_ENTRIES = 10_000, 2**26


@dataclass(frozen=True)
class Sample:
    """A study's observed samples, or a subsample of them, in memory and numbered from 0."""

    #: Positions in `Study.samples`.
    places: Array
    groups: Array
    #: By view: its matrix, and the number of each row's sample.
    views: dict[str, tuple[Matrix, Array]]

    @classmethod
    def of(cls, study: Study, priority: Array) -> "Sample":
        """Read the rows in one pass."""
        groups = np.full(len(study.samples), -1)
        observed = {name: view.summary.row_count > 0 for name, view in study.views.items()}
        for name, view in study.views.items():
            groups[view.rows[observed[name]]] = view.groups[observed[name]]
        width = max(sum(view.matrix.stored for view in study.views.values()) // len(groups), 1)
        places = subsample(
            priority, np.flatnonzero(groups >= 0), width, min(MOST_ENTRIES, MOST_SAMPLES * width)
        )
        views = {}
        for name, view in study.views.items():
            rows = np.flatnonzero(observed[name] & np.isin(view.rows, places))
            views[name] = _held(view.matrix, rows), np.searchsorted(places, view.rows[rows])
        return cls(places, groups[places], views)

    def strata(self) -> Array:
        """A number for each combination of a group and the views that a sample has."""
        has = [np.isin(np.arange(len(self.places)), numbers) for _, numbers in self.views.values()]
        return np.asarray(np.unique(np.column_stack([self.groups, *has]), axis=0, return_inverse=True)[1])

    def only(self, chosen: Array) -> "Sample":
        """With the rows of the samples for which `chosen` is true."""
        views = {
            name: (_held(matrix, np.flatnonzero(chosen[numbers])), numbers[chosen[numbers]])
            for name, (matrix, numbers) in self.views.items()
        }
        return replace(self, views=views)

    def shuffled(self, random: np.random.Generator) -> "Sample":
        """With each view's rows dealt out afresh, within groups."""
        views = {}
        for name, (matrix, numbers) in self.views.items():
            dealt, groups = np.empty_like(numbers), self.groups[numbers]
            dealt[np.argsort(groups, kind="stable")] = numbers[
                np.lexsort((random.random(len(numbers)), groups))
            ]
            views[name] = matrix, dealt
        return replace(self, views=views)

    def data(self) -> Data:
        """As a fitter takes it. The samples' ids are their numbers after a letter."""
        return Data(
            {
                name: View(matrix, _ids(numbers), pd.RangeIndex(matrix.shape[1]))
                for name, (matrix, numbers) in self.views.items()
            }
        )

    def labels(self, data: Data) -> pd.Series | None:
        """The groups of the samples of `data`, if there are any."""
        labels = pd.Series(self.groups, index=_ids(np.arange(len(self.groups))))
        return labels.loc[data.samples] if np.ptp(self.groups) else None

    def scores(self, refit: Model) -> Array:
        """Every sample's scores under a refit, whether or not that has seen the sample."""
        data = self.data()
        projected = project_model(refit, data, groups=self.labels(data)).view_scores(refit.views[0])
        return np.asarray(projected.loc[_ids(np.arange(len(self.places)))])


def _ids(numbers: Array) -> pd.Index:
    return pd.Index([f"s{number}" for number in numbers])


def _held(matrix: Matrix, rows: Array) -> Matrix:
    if not len(rows):
        return InMemory(np.empty((0, matrix.shape[1])))
    return InMemory(Blocks.of(matrix.select(rows)).fold(_as_rows).rows["values"])


def _as_rows(block: Block) -> Partial:
    return Partial(rows={"values": block})


@dataclass(frozen=True)
class Recipe:
    """How to fit a model like a given one."""

    #: "nmf", "factors" or "pca". The keywords of a PCA are its views' weights.
    method: str
    rank: int
    keywords: dict[str, Any]
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, study: Study, scores: Array, given: Mapping[str, Any]) -> "Recipe":
        """The model's own settings if it was fitted here; else those of the nearest method."""
        if not study.model.has_common_scores:
            raise InputError(
                "Stability refits a model, and no fitter here gives each view its own scores or fitted "
                "matrices alone. Pass a model whose views have the same scores."
            )
        if (fit := study.model.fit) is not None:
            names = [name for name in setting_names(fit.method) if name in fit.settings]
            keywords = {name: _for_views(fit.settings[name], study) for name in names}
            recipe = cls(fit.method, fit.settings["rank"], keywords)
        else:
            method, keywords = _nearest_method(study, scores)
            how = "PCA" if method == "pca" else f"fit_{method}"
            message = (
                f"The model was not fitted here. The refits used {how}, which may differ from its method."
            )
            recipe = cls(method, len(study.factors), keywords, (Note("", "stability", message),))
        if "groups" in given or (given and recipe.method == "pca"):
            raise InputError(f"The refits of this model do not take {listing(given)}.")
        if given:
            require_keywords(recipe.method, given)
        return replace(recipe, keywords=recipe.keywords | dict(given))

    def fit(self, sample: Sample, seed: int) -> Model:
        """A fit from a new start."""
        data = sample.data()
        groups = sample.labels(data)
        if self.method == "pca":
            return fit_principal(data, self.rank, self.keywords, groups, seed)
        keywords = self.keywords if groups is None else self.keywords | {"groups": groups}
        fitter = prepare_fitter(self.method, data, {}, keywords)
        return fitter.fit(min(self.rank, fitter.max_rank), seed, None)


def _nearest_method(study: Study, scores: Array) -> tuple[str, dict[str, Any]]:
    views = study.views.values()
    lowest = min(min(view.loadings.min(), view.summary.lowest) for view in views)
    if (
        min(scores.min(), lowest) >= 0
        and not study.groups
        and all(view.family.link.is_identity for view in views)
    ):
        return "nmf", {"loss": {view.name: view.family for view in views}}
    if others := [view.name for view in views if not view.family.is_quadratic]:
        raise InputError(
            "Stability refits a model, and no fitter here has signed factors under the loss of the views "
            f"{listing(others)}. Leave those views out of the data."
        )
    weights = principal_weights(study, scores)
    return ("factors", {}) if weights is None else ("pca", weights)


def _for_views(setting: Any, study: Study) -> Any:
    """A setting without the views that the data lack."""
    if not isinstance(setting, Mapping):
        return setting
    return {view: value for view, value in setting.items() if view in study.views}
