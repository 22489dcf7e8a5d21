"""What is known of new samples beside their data: groups, covariates and size factors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import are_row_numbers, has_ids, pair_samples
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.fit.inputs import read_groups
from factorcheck.fit.views import given_size_factors
from factorcheck.matrix.tiles import MAX_TILE_ENTRIES
from factorcheck.model.arguments import by_view, order_like, sample_groups
from factorcheck.model.coding import Coding, annotation, coded
from factorcheck.model.data import COHORT, Data
from factorcheck.model.model import Model
from factorcheck.model.predictor import Predictor
from factorcheck.model.size_rule import SizeRule

#: Size factors stand for totals if the log of fitted total over size factor varies by less than this.
FOLLOWS_TOTALS = 0.15
#: A covariate gets a warning this many widths of the fitted range beyond that range.
FAR_OUTSIDE = 1.0


class Baselines(NamedTuple):
    """Groups x features, for one view: the model's groups, and then the new ones."""

    intercepts: Array
    scales: Array | None
    #: Whether a new group differs by its scales, as in NMF, and not by its intercepts.
    is_scaled: bool

    @classmethod
    def of(cls, model: Model, view: str, n_groups: int) -> "Baselines":
        """New groups get the average of those that had each feature."""
        fit, is_seen = model.feature_terms(view), ~model.unknown_entries(view)
        is_seen |= ~is_seen.any(axis=0)
        is_scaled = fit.family.link.is_identity and n_groups > len(is_seen)
        is_scaled &= not fit.family.is_quadratic or (model.nonnegative and not fit.intercepts.any())

        def extended(values: Array) -> Array:
            return np.vstack(
                [values, np.tile(values.mean(axis=0, where=is_seen), (n_groups - len(values), 1))]
            )

        scales = np.ones_like(fit.intercepts) if fit.scales is None and is_scaled else fit.scales
        return cls(extended(fit.intercepts), None if scales is None else extended(scales), is_scaled)


def unknown_entries(model: Model, view: str, codes: Array) -> tuple[Array, Array]:
    """`Model.unknown_entries` with one more row, for all new groups; and the row of each of `codes`."""
    unknown = model.unknown_entries(view)
    return np.vstack([unknown, unknown.all(axis=0)]), np.minimum(codes, len(unknown))


@dataclass(frozen=True, eq=False)
class KnownTerms:
    """Along all the new samples."""

    groups: pd.Series | None
    codes: Array
    #: The numbers of the groups that the model lacks; and by view, the baselines of all.
    new_groups: range
    baselines: dict[str, Baselines]
    covariates: pd.DataFrame | None = None
    size_factors: Mapping[str, Array] | None = None
    #: As the model's objective has them, for the views whose size factors are still to be corrected.
    size_precisions: Mapping[str, float] = field(default_factory=dict)
    #: Those that have been, as they were before.
    depths: Mapping[str, Array] = field(default_factory=dict)

    @property
    def group_names(self) -> pd.Index:
        """The model's, and then the new ones."""
        return pd.Index([""]) if self.groups is None else self.groups.cat.categories

    def group_terms(self, views: list[str]) -> dict[str, dict[str, pd.DataFrame]]:
        """The arguments of `Model` that new groups change."""
        terms: dict[str, dict[str, pd.DataFrame]] = {"intercepts": {}, "scales": {}}
        for view, (name, tables) in product(views, terms.items()):
            if (values := getattr(self.baselines[view], name)) is not None:
                tables[view] = pd.DataFrame(values, self.group_names)
        return terms if self.new_groups else {}

    def corrected(self, corrections: Mapping[str, Array]) -> "KnownTerms":
        """With these views' size factors multiplied."""
        before = self.size_factors or {}
        sizes = {view: own * corrections.get(view, 1.0) for view, own in before.items()}
        depths = {view: before[view] for view in corrections}
        return replace(self, size_factors=sizes, depths={**depths, **self.depths})

    def predictor(self, model: Model, view: str, scores: Array) -> Predictor:
        """The model's fit of these samples."""
        sizes = (self.size_factors or {}).get(view)
        covariates = None if self.covariates is None else self.covariates.to_numpy()
        return replace(
            model.feature_terms(view),
            scores=scores,
            groups=self.codes,
            intercepts=self.baselines[view].intercepts,
            scales=self.baselines[view].scales,
            covariates=covariates,
            size_factors=sizes,
        )


def groups_of(model: Model, data: Data, given: Any, notes: list[Note]) -> pd.Series | None:
    """The samples' groups. The model's own come first among the categories."""
    if model.groups is None:
        _refuse_unused(given, "groups", "sample groups")
        return None
    known = model.groups.cat.categories
    is_by_cohort = given is None and COHORT in data.metadata and known.isin(data.metadata[COHORT]).any()
    labels = read_groups(COHORT if is_by_cohort else given, data)
    column = model.fit.settings.get("groups_column") if model.fit else None
    has_column = column not in (None, COHORT) and column in data.metadata
    if (
        labels is None
        and has_column
        and (are_row_numbers(data.samples) or _places(data.samples, model.samples, "groups", []) is None)
    ):
        labels = read_groups(column, data)
    if labels is None and len(known) == 1:
        labels = sample_groups(np.repeat(known, len(data.samples)), data.samples)
    if labels is None and (places := _places(data.samples, model.samples, "groups", notes)) is not None:
        labels = model.groups.iloc[places].set_axis(data.samples)
    if labels is None:
        raise InputError(
            f"The model has a baseline for each of the groups {listing(known)}, so each new sample needs a "
            "group: one of these, or a new one. Pass `groups` (--groups): a metadata column, or one label "
            "per sample."
        )
    return labels.cat.set_categories(known.append(pd.Index(labels.unique().tolist()).difference(known)))


def covariates_of(
    model: Model, data: Data, given: Any, used: Array, notes: list[Note]
) -> pd.DataFrame | None:
    """The samples' covariates, coded as the fit's were. Only the `used` samples need any."""
    if model.covariates is None:
        _refuse_unused(given, "covariates", "covariates")
        return None
    codings = model.codings or tuple(Coding(name, None, [0.0]) for name in model.covariates.columns)
    names = [own.name for own in codings]
    # Without a coding, nothing says that a metadata column is on the scale of the model's.
    is_annotated = bool(model.codings) and set(names) <= set(map(str, data.metadata.columns))
    if given is None and is_annotated and not any(own.differs_from_metadata for own in codings):
        given = names
    if given is None:
        if (places := _places(data.samples, model.samples, "covariates", notes)) is not None:
            return model.covariates.iloc[places].set_axis(data.samples)
        ways = "`covariates` (--covariates) on the model's scale: metadata columns, or a table by sample"
        if model.codings:
            ways = "`metadata` (--metadata) with the columns that were fitted, or `covariates` as a table"
        raise InputError(
            f"The model has the covariates {listing(names)}, so each new sample needs them. Pass {ways}."
        )
    table = annotation(given, data, names)
    if lacking := [name for name in names if name not in table.columns]:
        raise InputError(
            f"`covariates` has {listing(table.columns)}, but the model needs {listing(lacking)}."
        )
    found, fitted = coded(codings, table, used)[model.covariates.columns], model.covariates
    reach = FAR_OUTSIDE * (fitted.max() - fitted.min())
    is_far = (found[used] < fitted.min() - reach) | (found[used] > fitted.max() + reach)
    for name in fitted.columns[is_far.any() & (reach > 0)]:
        ids = is_far.index[is_far[name]]
        message = (
            f"For {counted(len(ids), 'sample')} ({listing(ids, 3)}), the covariate {name!r} lies far outside "
            "the fitted range, so its effect is extrapolated. Check its units."
        )
        notes.append(Note("", "covariates", message, "warning"))
    return found


def size_factors_of(
    model: Model, data: Data, samples: pd.Index, given: Any, observed: Mapping[str, Array], notes: list[Note]
) -> dict[str, Array]:
    """By view. `data` are not yet transformed. A sample without counts in a view is taken to be typical."""
    if not model.size_factors:
        _refuse_unused(None if given is False else given, "size_factors", "size factors")
        return {}
    found = {}
    for name, own in by_view(given, model.size_factors, "size_factors").items():
        sizes = found[name] = np.full(len(samples), model.size_factors[name].median())
        if name in data.views:
            rows = order_like(samples, data[name].samples, f"View {name!r}", "sample")
            is_seen = np.isin(rows, observed[name])
            sizes[rows[is_seen]] = _view_sizes(model, data, name, own, notes)[is_seen]
    return found


def size_precisions_of(model: Model, data: Data, given: Any) -> dict[str, float]:
    """Only size factors that come from totals are corrected."""
    requests = by_view(given, model.size_factors, "size_factors")
    return {
        name: precision
        for name, precision in model.objective.size_precisions.items()
        if name in data.views and name in model.size_rules and not data[name].is_transformed
        if requests[name] is None or requests[name] is True
    }


def _view_sizes(model: Model, data: Data, name: str, given: Any, notes: list[Note]) -> Array:
    view, own = data[name], model.size_factors[name]
    if given is False:
        return np.full(len(view.samples), own.median())
    if given is not None and given is not True:
        return given_size_factors(given, data, name, model.losses[name])
    # Data that were cut to the fitted features no longer show the totals.
    if name in model.size_rules and not view.is_transformed:
        return model.size_rules[name].size_factors(view, name)
    if (places := _places(view.samples, own.index, "size_factors", notes)) is not None:
        return np.asarray(own.to_numpy()[places])
    rule = model.size_rules.get(name) or _rule_of_fit(model, name)
    if name not in model.size_rules:
        message = "The model's size factors follow its samples' totals, so these were taken from theirs."
        notes.append(Note(name, "size_factors", message))
    return rule.size_factors(view, name)


def _rule_of_fit(model: Model, name: str) -> SizeRule:
    """For size factors that were given, if they are as good as totals."""
    fit, features = model.predictor(name), model.loadings[name].index
    assert fit.size_factors is not None
    rows = np.flatnonzero(fit.size_factors > 0)
    rows = rows[:: -(-len(rows) * len(features) // (8 * MAX_TILE_ENTRIES)) or 1]
    means, sizes = fit.mean(rows), fit.size_factors[rows]
    totals = means.sum(axis=1) / sizes
    if len(rows) < 2 or totals.min() <= 0 or np.log(totals).std() > FOLLOWS_TOTALS:
        raise InputError(
            f"View {name!r}: the model was given its size factors, and they are not the samples' totals, so "
            "new samples need theirs too. Pass `size_factors` (--size-factors), on the same scale."
        )
    return SizeRule(
        features.tolist() if has_ids(features) else None, (means.sum(axis=0) / sizes.sum()).tolist()
    )


def _places(samples: pd.Index, known: pd.Index, topic: str, notes: list[Note]) -> Array | None:
    """Where the samples stand among the model's own, if it knows them all."""
    if not (has_ids(known) and has_ids(samples)):
        return None
    # AnnData numbers unnamed samples from 0, so two different tables share those ids.
    if len(samples) != len(known) and are_row_numbers(samples) and are_row_numbers(known):
        return None
    places = pair_samples(samples, known, "New samples").positions
    if (places < 0).any():
        return None
    note = Note("", topic, f"The model knows these sample ids, and its {topic.replace('_', ' ')} were used.")
    if note not in notes:
        notes.append(note)
    return places


def _refuse_unused(given: Any, argument: str, what: str) -> None:
    if given is not None:
        raise InputError(f"`{argument}` was given, but the model has no {what}. Leave it out.")
