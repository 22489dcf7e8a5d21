"""Fitting a model's method again, to some of its samples or to shuffled views."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr

from factorcheck.core.errors import InputError, listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import unit_columns
from factorcheck.core.types import Array
from factorcheck.fit.fitter import Fitter, fitter_named, fitters
from factorcheck.fit.projection import project_model
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import Sampler, Subsample, in_memory

#: Refits use at most this many samples, and stored entries.
MOST_SAMPLES, MOST_ENTRIES = 10_000, 2**26
#: Between these numbers of stored entries, refits run on a thread each. Smaller ones would mostly wait for
#: the interpreter; larger ones have blocks enough for all threads, and would take much memory together.
SIDE_BY_SIDE = (2**19, 2**22)
#: What refits take from the model as it is, with the data on its scale.
FROM_THE_MODEL = ("groups", "covariates", "size_factors", "transform", "top_features")
#: Within half of the samples, a covariate's column that keeps less than this of its length is left out.
INDEPENDENT = 1e-3


class Part(NamedTuple):
    """What a refit sees of one view: some of its subsample's rows, and the sample that each stands for."""

    rows: Array
    numbers: Array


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
            keywords["loss"] = {name: view.family.spec for name, view in study.views.items()}
        else:
            (method, keywords), rank = _nearest_method(study, scores), len(study.factors)
            message = (
                f"The model was not fitted here. The refits used {method.label}, "
                "which may differ from its method."
            )
            notes = [Note("", "stability", message)]
        if given.keys() & set(FROM_THE_MODEL) or (given and not method.keywords):
            raise InputError(f"The refits of this model do not take {listing(given)}.")
        method.require_keywords(given)
        places, views = Sampler(study, seed=seed).joint(MOST_SAMPLES, MOST_ENTRIES)
        return cls(method, rank, keywords | dict(given), notes, places, views)

    @property
    def runs_side_by_side(self) -> bool:
        """Whether threads do better with a refit each than with the blocks of one."""
        lowest, highest = SIDE_BY_SIDE
        return lowest <= sum(view.matrix.stored for view in self.views.values()) <= highest

    @cached_property
    def groups(self) -> Array:
        """Each sample's group number."""
        groups = np.empty(len(self.places), int)
        for view in self.views.values():
            groups[self._numbers(view)] = view.predictor.groups
        return groups

    @cached_property
    def covariates(self) -> Array:
        """Each sample's coded covariates."""
        values = np.empty((len(self.places), 0))
        for view in self.views.values():
            if (own := view.predictor.covariates) is not None:
                values = values if values.size else np.empty((len(self.places), own.shape[1]))
                values[self._numbers(view)] = own
        return values

    @cached_property
    def batches(self) -> Array:
        """A number for each combination of a group and the levels of categorical covariates."""
        levels = [column for column in self.covariates.T if len(np.unique(column)) == 2]
        return _combinations(self.groups, *levels)

    def strata(self) -> Array:
        """A number for each combination of a batch and the views that a sample has."""
        return _combinations(
            self.batches, *(np.isin(self.places, view.places) for view in self.views.values())
        )

    def only(self, chosen: Array) -> dict[str, Part]:
        """The samples for which `chosen` is true."""
        numbers = {name: self._numbers(view) for name, view in self.views.items()}
        return {name: Part(np.flatnonzero(chosen[own]), own[chosen[own]]) for name, own in numbers.items()}

    def shuffled(self, random: np.random.Generator) -> dict[str, Part]:
        """All samples, with each view's rows dealt out afresh within batches."""
        views = {}
        for name, view in self.views.items():
            numbers = self._numbers(view)
            batches, dealt = self.batches[numbers], np.empty_like(numbers)
            shuffle = np.lexsort((random.random(len(numbers)), batches))
            dealt[np.argsort(batches, kind="stable")] = numbers[shuffle]
            views[name] = Part(np.arange(len(numbers)), dealt)
        return views

    def fit(self, chosen: Mapping[str, Part], random: np.random.Generator) -> tuple[Model, Data]:
        """A fit from a new start to what `only` or `shuffled` gave; and its data."""
        data, known = self._data(chosen)
        if "covariates" in known and (kept := self._independent(data.samples)):
            known["covariates"] = known["covariates"][kept]
        else:
            known.pop("covariates", None)
        fitter = self.method(data, {}, **self.keywords, **known)
        return fitter.fit(min(self.rank, fitter.max_rank), int(random.integers(2**31)), final=False), data

    def scores(self, refit: Model) -> Array:
        """Every sample's scores under a refit: its own, and a projection of the samples that it lacks."""
        own = refit.view_scores(refit.views[0])
        unseen = {
            name: part for name, part in self.only(~self._ids.isin(own.index)).items() if len(part.rows)
        }
        if not unseen:
            return np.asarray(own.loc[self._ids])
        data, known = self._data(unseen)
        sizes = {name: known["size_factors"][name] for name in unseen if name in refit.size_factors}
        known["size_factors"] = sizes or None
        if refit.covariates is None:
            known.pop("covariates", None)
        projected = project_model(refit, data, **known).view_scores(next(iter(unseen)))
        return np.asarray(pd.concat([own, projected]).loc[self._ids])

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index([f"s{number}" for number in range(len(self.places))])

    def _numbers(self, view: Subsample) -> Array:
        return np.searchsorted(self.places, view.places)

    def _data(self, chosen: Mapping[str, Part]) -> tuple[Data, dict[str, Any]]:
        """And what is known of those samples, as the fitter's arguments."""
        views, sizes = {}, {}
        for name, (rows, numbers) in chosen.items():
            own, ids = self.views[name], self._ids[numbers]
            matrix = own.matrix if len(rows) == len(own.rows) else in_memory(own.matrix.select(rows))
            views[name] = View(matrix, ids, pd.RangeIndex(matrix.shape[1]))
            given = own.predictor.size_factors
            sizes[name] = (
                False if given is None else pd.Series(np.maximum(given[rows], given[given > 0].min()), ids)
            )
        data = Data(views)
        known = {"size_factors": sizes} if "size_factors" in self.method.input_keywords else {}
        table = pd.DataFrame(self.covariates, self._ids).add_prefix("c").loc[data.samples]
        if np.ptp(self.groups):
            known["groups"] = pd.Series(self.groups, self._ids).loc[data.samples]
        return data, known | ({"covariates": table} if table.size else {})

    def _independent(self, samples: pd.Index) -> list[str]:
        """The covariates' columns whose effects can be told apart among these samples."""
        numbers = self._ids.get_indexer(samples)
        unit = np.nan_to_num(unit_columns(self.covariates[numbers], self.groups[numbers]))
        _, triangle, order = qr(unit, mode="economic", pivoting=True)
        return [
            f"c{column}"
            for column in sorted(order[: np.count_nonzero(np.abs(triangle.diagonal()) > INDEPENDENT)])
        ]


def _combinations(*columns: Array) -> Array:
    return np.asarray(np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1])


def _nearest_method(study: Study, scores: Array) -> tuple[type[Fitter], dict[str, Any]]:
    for method in fitters():
        if (keywords := method.keywords_to_refit(study, scores)) is not None:
            return method, keywords
    losses = listing({view.family.description for view in study.views.values()})
    raise InputError(
        f"Stability refits a model, and no fitter here has such factors under the losses {losses}."
    )


def _for_views(setting: Any, study: Study) -> Any:
    """A setting without the views that the data lack."""
    if not isinstance(setting, Mapping):
        return setting
    return {view: value for view, value in setting.items() if view in study.views}
