"""The data as a fitter sees them: read, masked and summarised once, for any number of fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, whole_number
from factorcheck.core.ids import has_ids, mismatch_hint
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.fit.covariates import numbered_levels, numbers_as_levels, read_covariates
from factorcheck.fit.views import SQUARED_ONLY, FitView, LossPolicy, prepare_view, view_requests
from factorcheck.model.arguments import sample_groups
from factorcheck.model.coding import ID_LIKE, Coding
from factorcheck.model.data import Data
from factorcheck.model.frames import as_pandas
from factorcheck.model.model import Details, Model
from factorcheck.model.objective import UnseenLevel
from factorcheck.model.records import FitRecord
from factorcheck.stats.moments import Summary, summarise

__all__ = ["FitInput", "FitView", "group_codes", "read_groups", "unmeasured_features"]

Label = TypeVar("Label")


@dataclass(frozen=True, eq=False)
class FitInput:
    """All views of a fit."""

    #: The data as read, with nothing hidden.
    data: Data
    views: dict[str, FitView]
    #: The group label of each of `samples`, if there are any, and its group number.
    groups: pd.Series | None
    codes: Array
    #: The covariates as numbers, samples x columns: centred, not scaled, and of full rank beside the groups.
    covariates: pd.DataFrame | None = None
    codings: tuple[Coding, ...] = ()
    #: The metadata column that held the groups, if one was named.
    groups_column: str | None = None

    @classmethod
    def masked(
        cls,
        data: Data,
        masks: Mapping[str, Block],
        groups: Any = None,
        *,
        policy: LossPolicy = SQUARED_ONLY,
        covariates: Any = None,
        **by_name: Any,
    ) -> "FitInput":
        """With the entries of `masks` hidden. The keywords are as the fitters take them."""
        labels = read_groups(groups, data)
        codes, requests = group_codes(labels, data), view_requests(data.views, **by_name)
        views = {
            name: prepare_view(data, name, masks.get(name), codes, policy, requests[name])
            for name in data.views
        }
        _require_overlap(views, data)
        is_unused = all(view.size_factors is None for view in views.values())
        if is_unused and any(own.sizes_are_for_counts for own in requests.values()):
            raise InputError("`size_factors` are for views with a count loss, and there is none.")
        inputs = cls(data, views, labels, codes, groups_column=groups if isinstance(groups, str) else None)
        codings, columns = read_covariates(covariates, data, inputs.is_observed, codes)
        return replace(inputs, covariates=columns, codings=codings)

    def model(self, scores: Any, loadings: Any, *, fit: FitRecord, **arguments: Any) -> Model:
        """The model of a fit, with all that was settled here.

        `arguments` are others of `Model`, and those of `Model.with_details`.
        """
        details = {own.name: arguments.pop(own.name) for own in fields(Details) if own.name in arguments}
        views = self.views.items()
        own: dict[str, Any] = {
            "loss": {name: view.family for name, view in views},
            "groups": self.groups,
            "covariates": self.covariates,
            "size_factors": {name: view.size_factors for name, view in views},
            "transform": {name: view.transform for name, view in views},
        }
        model = Model(scores, loadings, **own | arguments)
        kinds = {name: view.kind.name.lower() for name, view in views if view.kind}
        hidden = {name: view.mask.nnz for name, view in views if view.mask is not None}
        settled = {"loss": model.loss, "data_kinds": kinds, "groups_column": self.groups_column}
        choices = [note for _, view in views for note in view.notes]
        return model.with_details(
            **details | {"notes": [*choices, *details.get("notes", ()), *self.notes()]},
            fit=replace(fit, settings={"hidden_entries": hidden, **fit.settings, **settled}),
            size_rules={name: view.size_rule for name, view in views if view.size_rule},
            codings=self.codings,
            unmeasured=self.unmeasured,
        )

    @property
    def samples(self) -> pd.Index:
        """Every sample that any view has."""
        return self.data.samples

    @property
    def is_observed(self) -> Array:
        """For each of `samples`, whether any view has an observation of it."""
        observed = np.zeros(len(self.samples), dtype=bool)
        for view in self.views.values():
            observed[view.rows] |= view.summary.row_count > 0
        return observed

    @property
    def max_rank(self) -> int:
        """The most factors that the data can determine."""
        return min(int(self.is_observed.sum()), sum(view.observed_shape[1] for view in self.views.values()))

    @property
    def unobserved_features(self) -> dict[str, list[int]]:
        """By view, the positions of the features without an observation."""
        views = self.views.items()
        return {name: np.flatnonzero(view.summary.overall.count == 0).tolist() for name, view in views}

    @property
    def unmeasured(self) -> dict[str, dict[str, list[int]]]:
        """By view and group, the positions of the features that other groups alone have observed."""
        names = [] if self.groups is None else list(self.groups.cat.categories)
        found = {
            name: unmeasured_features(view.summary, names, np.arange(len(view.features)))
            for name, view in self.views.items()
        }
        return {name: own for name, own in found.items() if own}

    @cached_property
    def unseen_levels(self) -> dict[str, list[UnseenLevel]]:
        """By view, the covariates' levels that lack features which other levels have."""
        found: dict[str, list[UnseenLevel]] = {}
        for coding in self.codings:
            assert self.covariates is not None
            coded, used = self.covariates[coding.columns].to_numpy(), self.is_observed
            levels, codes = np.unique(coded[used], axis=0, return_inverse=True)
            if coding.levels is None and len(levels) > 2:
                continue
            by_sample = np.zeros(len(coded), np.intp)
            by_sample[used] = codes.ravel()
            for name, view in self.views.items():
                own = by_sample[view.rows]
                if view.summary.is_complete and len(np.unique(own)) == len(levels):
                    continue
                by_level = summarise(view.matrix, name, view.features, own, len(levels))
                lacking = unmeasured_features(by_level, range(len(levels)), np.arange(len(view.features)))
                for number, features in lacking.items():
                    values = dict(zip(coding.columns, levels[number].tolist(), strict=True))
                    found.setdefault(name, []).append(UnseenLevel(values, features))
        return found

    def require_rank(self, rank: object) -> int:
        """`rank` as a number that the data allow."""
        number = whole_number("rank", rank)
        if number > self.max_rank:
            shapes = "; ".join(
                "view {!r} has {:,} samples and {:,} features".format(name, *view.observed_shape)
                for name, view in self.views.items()
            )
            raise InputError(
                f"Rank {number:,} is more than the data can determine: {shapes}. "
                f"Use a rank of at most {self.max_rank:,}."
            )
        return number

    def notes(self) -> list[Note]:
        """Which samples and features the fit knows nothing about."""
        unseen = {("", "sample"): self.samples[~self.is_observed]}
        for name, places in self.unobserved_features.items():
            unseen[name, "feature"] = self.views[name].features[places]
        notes = [
            Note(view, "unobserved", f"{counted(len(ids), kind)} had no entry to fit: {listing(ids, 3)}.")
            for (view, kind), ids in unseen.items()
            if len(ids)
        ]
        for own in self.codings:
            if self.covariates is not None and own.levels is None:
                notes += numbered_levels(
                    own.name, self.covariates[own.name][self.is_observed] + own.centres[0]
                )
            else:
                notes += numbers_as_levels(own)
        for name, by_group in self.unmeasured.items():
            for group, places in by_group.items():
                ids = self.views[name].features[places]
                message = (
                    f"Group {group!r} has no entry for {counted(len(ids), 'feature')} ({listing(ids, 3)}), "
                    "so the model does not know their level there and gives NaN for them."
                )
                notes.append(Note(name, "unmeasured", message))
        for name, levels in self.unseen_levels.items():
            ids = self.views[name].features[np.unique(np.concatenate([own.features for own in levels]))]
            names = [
                own.name for own in self.codings if any(own.columns[0] in level.values for level in levels)
            ]
            message = (
                f"Some levels of {listing(names)} have no entry for {counted(len(ids), 'feature')} "
                f"({listing(ids, 3)}), so the model does not know their effect there and gives NaN for them."
            )
            notes.append(Note(name, "unmeasured", message))
        return notes


def unmeasured_features(
    summary: Summary, groups: Sequence[Label], positions: Array
) -> dict[Label, list[int]]:
    """By group, the `positions` of the features that it lacks and others have."""
    lacking = (positions[(own.count == 0) & (summary.overall.count > 0)] for own in summary.groups)
    return {group: own.tolist() for group, own in zip(groups, lacking, strict=False) if len(own)}


def _require_overlap(views: Mapping[str, FitView], data: Data) -> None:
    """Refuse a view that shares no sample with the others: nothing would tie their factors together."""
    if len(views) == 1:
        return
    n_views = np.bincount(np.concatenate([view.rows for view in views.values()]))
    for name, view in views.items():
        if n_views[view.rows].max() == 1:
            others = data.samples.delete(view.rows)
            _refuse_cohorts(name, data)
            hint = mismatch_hint(data[name].samples, others, "both")
            raise InputError(
                f"View {name!r} ({listing(data[name].samples, 3)}) has no sample in common with the other "
                f"views ({listing(others, 3)})."
                + (hint or " Samples go in rows, under the same ids in every view.")
            )


def _refuse_cohorts(name: str, data: Data) -> None:
    features = data[name].features
    if has_ids(features) and any(
        own != name and set(data[own].features) == set(features) for own in data.views
    ):
        raise InputError(
            f"View {name!r} has the features of another view, but no sample in common with it: they look "
            "like cohorts. Stack them as one table (pd.concat), and pass each sample's cohort as `groups`."
        )


def read_groups(groups: Any, data: Data) -> pd.Series | None:
    """A categorical along `data.samples`, from labels or from the name of a metadata column."""
    if groups is None:
        return None
    if isinstance(groups, str):
        columns = data.metadata.columns
        if groups not in columns:
            found = f"has {listing(columns, 20)}" if len(columns) else "is empty"
            raise InputError(
                f"`groups` names the column {groups!r}, but the metadata {found}. "
                "Read the data with `metadata`, or pass one label per sample."
            )
        groups = data.metadata[groups]
        if groups.hasnans:
            lacking = listing(data.samples[groups.isna()])
            raise InputError(f"The samples {lacking} have no group. Give them one, or leave them out.")
    labels = sample_groups(groups, data.samples)
    if not isinstance(groups, Mapping) and not has_ids(pd.DataFrame(as_pandas(groups)).index):
        data.require_one_order("groups")
    return labels


def require_repeating_groups(groups: Any, data: Data) -> None:
    """A sample alone in its group is fitted by the group's own terms, and says nothing of the factors."""
    labels = read_groups(groups, data)
    if labels is not None and (count := labels.nunique()) > max(ID_LIKE * len(labels), 1):
        raise InputError(
            f"`groups` has {count:,} levels among {len(labels):,} samples, so hardly anything varies within "
            "a group. If it is a quantity, such as age, pass it to fit_factors as a covariate."
        )


def group_codes(labels: pd.Series | None, data: Data) -> Array:
    """Each sample's group number; 0 if there are no groups."""
    return np.zeros(len(data.samples), np.intp) if labels is None else labels.cat.codes.to_numpy(np.intp)
