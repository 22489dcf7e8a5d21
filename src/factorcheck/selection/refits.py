"""Fitting a model's method again, to some of its samples or to shuffled views."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.fit.fitter import Fitter, fitter_named, fitters
from factorcheck.fit.projection import project_model
from factorcheck.matrix.base import Matrix
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import Sampler, Subsample, in_memory

#: Refits use at most this many samples, and stored entries.
MOST_SAMPLES, MOST_ENTRIES = 10_000, 2**26


@dataclass(frozen=True, eq=False)
class Refitter:
    """How to fit a model like a given one, and the subsample that it is fitted to."""

    method: type[Fitter]
    rank: int
    keywords: dict[str, Any]
    notes: list[Note]
    #: The subsample's positions in `Study.samples`. Here its samples are numbered from 0, in this order.
    places: Array
    views: dict[str, Subsample]

    @classmethod
    def of(cls, study: Study, scores: Array, given: Mapping[str, Any], seed: int) -> "Refitter":
        """With the model's own settings if it was fitted here; else those of the nearest method."""
        if not study.model.has_common_scores:
            raise InputError(
                "Stability refits a model, and no fitter here gives each view its own scores or fitted "
                "matrices alone. Pass a model whose views have the same scores."
            )
        if (fit := study.model.fit) is not None:
            method, rank, notes = fitter_named(fit.method), fit.settings["rank"], []
            keywords = {
                name: _for_views(own, study) for name, own in fit.settings.items() if name in method.keywords
            }
        else:
            (method, keywords), rank = _nearest_method(study, scores), len(study.factors)
            message = (
                f"The model was not fitted here. The refits used {method.label}, "
                "which may differ from its method."
            )
            notes = [Note("", "stability", message)]
        if "groups" in given or (given and not method.keywords):
            raise InputError(f"The refits of this model do not take {listing(given)}.")
        method.require_keywords(given)
        places, views = Sampler(study, seed=seed).joint(MOST_SAMPLES, MOST_ENTRIES)
        return cls(method, rank, keywords | dict(given), notes, places, views)

    @cached_property
    def groups(self) -> Array:
        """Each sample's group number."""
        groups = np.empty(len(self.places), int)
        for view in self.views.values():
            groups[self._numbers(view)] = view.predictor.groups
        return groups

    def strata(self) -> Array:
        """A number for each combination of a group and the views that a sample has."""
        has = [np.isin(self.places, view.places) for view in self.views.values()]
        return np.asarray(np.unique(np.column_stack([self.groups, *has]), axis=0, return_inverse=True)[1])

    def only(self, chosen: Array) -> Data:
        """The samples for which `chosen` is true."""
        views = {}
        for name, view in self.views.items():
            rows = np.flatnonzero(chosen[numbers := self._numbers(view)])
            views[name] = _view(in_memory(view.matrix.select(rows)), numbers[rows])
        return Data(views)

    def shuffled(self, random: np.random.Generator) -> Data:
        """All samples, with each view's rows dealt out afresh within groups."""
        views = {}
        for name, view in self.views.items():
            numbers, groups = self._numbers(view), view.predictor.groups
            dealt = np.empty_like(numbers)
            shuffle = np.lexsort((random.random(len(numbers)), groups))
            dealt[np.argsort(groups, kind="stable")] = numbers[shuffle]
            views[name] = _view(view.matrix, dealt)
        return Data(views)

    def fit(self, data: Data, random: np.random.Generator) -> Model:
        """A fit from a new start, to what `only` or `shuffled` gave."""
        groups = self._labels(data)
        fitter = self.method(data, {}, **self.keywords, **({} if groups is None else {"groups": groups}))
        return fitter.fit(min(self.rank, fitter.max_rank), int(random.integers(2**31)), final=False)

    def scores(self, refit: Model) -> Array:
        """Every sample's scores under a refit, whether or not that has seen the sample."""
        data = Data({name: _view(view.matrix, self._numbers(view)) for name, view in self.views.items()})
        projected = project_model(refit, data, groups=self._labels(data)).view_scores(refit.views[0])
        return np.asarray(projected.loc[_ids(np.arange(len(self.places)))])

    def _numbers(self, view: Subsample) -> Array:
        return np.searchsorted(self.places, view.places)

    def _labels(self, data: Data) -> pd.Series | None:
        if not np.ptp(self.groups):
            return None
        return pd.Series(self.groups, index=_ids(np.arange(len(self.groups)))).loc[data.samples]


def _ids(numbers: Array) -> pd.Index:
    return pd.Index([f"s{number}" for number in numbers])


def _view(matrix: Matrix, numbers: Array) -> View:
    return View(matrix, _ids(numbers), pd.RangeIndex(matrix.shape[1]))


def _nearest_method(study: Study, scores: Array) -> tuple[type[Fitter], dict[str, Any]]:
    for method in fitters():
        if (keywords := method.keywords_to_refit(study, scores)) is not None:
            return method, keywords
    others = [view.name for view in study.views.values() if not view.family.is_quadratic]
    raise InputError(
        "Stability refits a model, and no fitter here has signed factors under the loss of the views "
        f"{listing(others)}. Leave those views out of the data."
    )


def _for_views(setting: Any, study: Study) -> Any:
    """A setting without the views that the data lack."""
    if not isinstance(setting, Mapping):
        return setting
    return {view: value for view, value in setting.items() if view in study.views}
