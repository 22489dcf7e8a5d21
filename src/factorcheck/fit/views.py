"""One view as a fitter sees it: masked, transformed and summarised, with its loss and size factors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, require_choice, whole_number
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.families import SQUARED_ERROR, Family, resolve_family
from factorcheck.families.links import IDENTITY, LOG, Link
from factorcheck.families.resolve import family_class
from factorcheck.fit.data_kinds import DataKind, kind_of
from factorcheck.fit.holdout import Entries, hide, masked_entries
from factorcheck.fit.preprocessing import (
    TRANSFORMS,
    deviances_beyond_depth,
    keeping,
    log_transform,
    variances,
)
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.model.arguments import by_view, refuse_default_index
from factorcheck.model.data import Data, View
from factorcheck.model.frames import as_pandas
from factorcheck.model.known_terms import size_factors_by_view
from factorcheck.model.predictor import Predictor
from factorcheck.model.size_rule import SizeRule
from factorcheck.model.transform import Transform
from factorcheck.stats.moments import Summary, summarise
from factorcheck.stats.tables import FitSums


@dataclass(frozen=True)
class LossPolicy:
    """How a fitter reads its `loss`."""

    #: What "auto" gives each kind of data. The kinds that are left out get squared error.
    auto: Mapping[DataKind, str] = field(default_factory=dict)
    #: The link of the losses that have a choice. A fitter with the identity link takes no loss without it.
    link: Link = LOG
    #: Whether views with a count loss get size factors.
    has_size_factors: bool = False

    def family(self, loss: Any, view: str) -> Family:
        """For a loss that is named."""
        links = family_class(loss, view).links
        if self.link == IDENTITY and IDENTITY not in links:
            raise InputError(
                f'View {view!r}: NMF has no link, so it cannot use the loss {loss!r}. Use "kl" for counts '
                '(the Poisson likelihood without a link), "negative_binomial", "squared", "is" or a number.'
            )
        has_choice = len(links) > 1 and not isinstance(loss, Family)
        family = resolve_family(loss, self.link.name if has_choice else None, view)
        if self.link != IDENTITY and family.link.is_identity and not family.is_quadratic:
            raise InputError(
                f"View {view!r}: the {family.description} loss needs non-negative factors. Use fit_nmf "
                '(--method nmf), or "negative_binomial", "poisson", "bernoulli" or "squared".'
            )
        return family


SQUARED_ONLY = LossPolicy()


@dataclass(frozen=True, eq=False)
class FitView:
    """One view, in its own row order. Hidden entries are NaN in `matrix` and absent from `summary`."""

    name: str
    matrix: Matrix
    #: For each row, its position in `FitInput.samples`.
    rows: Array
    features: pd.Index
    summary: Summary
    #: The hold-out mask, if any.
    mask: Block | None = None
    #: The loss. Its parameters, such as dispersions, are left to the fitter.
    family: Family = SQUARED_ERROR
    #: For each of `FitInput.samples`, so `size_factors[rows]` by row. All are positive; absent ones are 1.
    size_factors: Array | None = None
    size_rule: SizeRule | None = None
    #: What `matrix` has been through.
    transform: Transform | None = None
    #: What was chosen for it, and why.
    notes: tuple[Note, ...] = ()
    #: What "auto" took the data for; None if the loss was named.
    kind: DataKind | None = None
    #: With a transform: `matrix` as it would be with nothing hidden, but the same row totals.
    unmasked: Matrix | None = None

    def on_own_scale(self, hidden: Entries) -> Entries:
        """Hidden entries of the data as read, by this view's columns and on its scale."""
        if self.transform is None or self.unmasked is None:
            return hidden
        shape = self.matrix.shape[0], self.transform.source_width or self.matrix.shape[1]
        mask = sparse.csr_array((np.ones(len(hidden.rows), bool), (hidden.rows, hidden.columns)), shape)
        return masked_entries(self.unmasked, _kept(mask, self.transform))

    def chosen_again(self, family: Family) -> "FitView":
        """With the loss that the fit found "auto" should have given, and the note to match."""
        others = [note for note in self.notes if note.topic != "loss"]
        notes = _choice_notes(self.name, self.kind, family, None, SQUARED_ONLY)
        return replace(self, family=family, notes=(*notes, *others))

    def sums(self, predictor: Predictor) -> FitSums:
        """This view under a fit that covers all samples, without another first pass."""
        return FitSums(self.matrix, predictor.select(self.rows), self.summary, self.name)

    @property
    def observed_shape(self) -> tuple[int, int]:
        """The numbers of samples and of features with at least one observation."""
        summary = self.summary
        return int(np.count_nonzero(summary.row_count)), int(np.count_nonzero(summary.overall.count))


class ViewRequest(NamedTuple):
    """A fitter's arguments, for one view."""

    loss: Any
    transform: Any
    top_features: Any
    size_factors: Any
    #: Whether size factors were given once, for whichever views have a count loss.
    sizes_are_for_counts: bool


def view_requests(
    views: Collection[str],
    loss: Any = "squared",
    transform: Any = None,
    top_features: Any = None,
    size_factors: Any = None,
) -> dict[str, ViewRequest]:
    """From arguments that are one value or a dict by view."""
    laid_out = (
        by_view(loss, views, "loss", "auto"),
        by_view(transform, views, "transform"),
        by_view(top_features, views, "top_features"),
        by_view(size_factors, views, "size_factors"),
    )
    given_once = not (size_factors is None or isinstance(size_factors, Mapping | bool))
    return {view: ViewRequest._make([*(own[view] for own in laid_out), given_once]) for view in views}


def prepare_view(
    data: Data, name: str, mask: Block | None, codes: Array, policy: LossPolicy, request: ViewRequest
) -> FitView:
    """Nothing in it depends on the hidden entries. `codes` are the group numbers of all samples."""
    whole, rows = data[name], data.rows(name)
    view = whole if mask is None else replace(whole, matrix=hide(whole.matrix, mask))

    def summary_of(own: View) -> Summary:
        return summarise(own.matrix, name, own.features, codes[rows], int(codes.max()) + 1)

    summary = summary_of(view)
    if not summary.row_count.any():
        cause = "missing" if mask is None else "missing or hidden by `holdout` (True hides an entry)"
        raise InputError(f"View {name!r}: every entry is {cause}. Leave the view out, or check it.")
    family, transform, kind = _loss_and_transform(view, name, summary, policy, request)
    if family.describes_counts:
        family.check_range(name, summary.lowest, summary.highest)
    sizes, rule = (
        _size_factors(data, name, view, family, request) if policy.has_size_factors else (None, None)
    )
    notes = _choice_notes(name, kind, family, transform, policy)
    count = request.top_features
    if count is not None and (count := whole_number("top_features", count)) < len(view.features):
        if family.describes_counts:
            depths = SizeRule.trained(view)[1] if sizes is None else sizes[rows]
            measure = deviances_beyond_depth(view, summary, depths, codes[rows])
        else:
            measure = variances(summary if transform is None else summary_of(transform.apply(view, name)))
        transform = keeping(
            transform or Transform(), view, np.sort(np.argsort(-measure, kind="stable")[:count])
        )
        by = "deviance beyond depth" if family.describes_counts else "variance"
        message = f"Of {len(view.features):,} features, the {count:,} with the most {by} were fitted."
        notes.append(Note(name, "top_features", message))
    unmasked = None
    if transform is not None:
        if view.is_transformed:  # No later call would transform them again.
            raise InputError(
                f"View {name!r} holds another model's data, which that model has transformed. To use "
                "`transform` or `top_features`, pass the original data, or `data.to_frame(view)`."
            )
        row_terms = transform.row_terms(view, name)
        unmasked = None if mask is None else transform.apply(whole, name, row_terms).matrix
        view = _held(transform.apply(view, name, row_terms), whole.matrix)
        summary, mask = summary_of(view), None if mask is None else _kept(mask, transform)
    settled = family, sizes, rule, transform, tuple(notes), kind, unmasked
    return FitView(name, view.matrix, rows, view.features, summary, mask, *settled)


def _loss_and_transform(
    view: View, name: str, summary: Summary, policy: LossPolicy, request: ViewRequest
) -> tuple[Family, Transform | None, DataKind | None]:
    """And the kind of data, if that settled them."""
    asked = "none" if request.transform is False else request.transform
    if asked is not None:
        require_choice(f"View {name!r}: transform", asked, TRANSFORMS)
    if asked == "clr" and policy.link == IDENTITY:
        raise InputError(
            f'View {name!r}: transform="clr" gives negative values, and NMF needs none. Use "lognorm", or '
            "fit_factors (--method factors)."
        )
    is_auto = isinstance(request.loss, str) and request.loss == "auto"
    if asked in (None, "none"):
        if not is_auto:
            return policy.family(request.loss, name), None, None
        kind = kind_of(view.matrix, summary)
        takes_logs = kind.needs_logs and asked is None and not view.is_transformed
        transform = log_transform("log", view, name, summary, True) if takes_logs else None
        return policy.family(policy.auto.get(kind, "squared"), name), transform, kind
    family = policy.family("squared" if is_auto else request.loss, name)
    if family.degree is None:
        raise InputError(
            f'View {name!r}: the {family.label} loss takes the data as they are, not transform="{asked}". '
            'Leave the transform out, or use loss="squared".'
        )
    return family, log_transform(asked, view, name, summary, kind_of(view.matrix, summary).needs_logs), None


def _choice_notes(
    name: str, kind: DataKind | None, family: Family, transform: Transform | None, policy: LossPolicy
) -> list[Note]:
    """Continuous data that are fitted as they are need no word."""
    if kind in (None, DataKind.CONTINUOUS) and transform is None:
        return []
    message = choice_in_words(kind, family, transform)
    if kind is not None and transform is not None:
        message += ' Pass loss="squared" (--loss squared) to fit them as they are.'
    elif kind is DataKind.CODES:
        message += f' If they are counts, pass loss="{policy.auto.get(DataKind.COUNTS)}" (--loss).'
    elif kind is not None:
        message += " Pass `loss` (--loss) to choose another."
    return [Note(name, "loss", message)]


def choice_in_words(kind: DataKind | None, family: Family, transform: Transform | None) -> str:
    """How a view was fitted and, if "auto" chose that, why."""
    how = f"fitted under {family.label}" if family.is_quadratic else f"fitted under the {family.label} loss"
    if transform is not None and transform.changes_values:
        how += f", as {transform.description}"
    return (
        f"The values were {how}." if kind is None else f"The values look like {kind.value}, and were {how}."
    )


def _held(view: View, source: Matrix) -> View:
    """Worked out once, where that takes no more room than the data do."""
    if not source.in_memory or source.is_sparse != view.matrix.is_sparse:
        return view
    return replace(view, matrix=InMemory(view.matrix.read(0, view.matrix.shape[0])))


def _kept(mask: Block, transform: Transform) -> Block:
    return mask if transform.positions is None else mask[:, transform.positions].sorted_indices()


def _size_factors(
    data: Data, name: str, view: View, family: Family, request: ViewRequest
) -> tuple[Array | None, SizeRule | None]:
    given, rule, sizes = request.size_factors, None, np.ones(len(data.samples))
    if not family.describes_counts or given is False:
        if not (given is None or isinstance(given, bool) or request.sizes_are_for_counts):
            raise InputError(f"View {name!r}: size factors need a count loss, not {family.label}.")
        return None, None
    if given is None or given is True:
        rule, sizes[data.rows(name)] = SizeRule.trained(view)
        return sizes, rule
    sizes[data.rows(name)] = given_size_factors(given, data, name, family)
    return sizes, rule


def given_size_factors(given: Any, data: Data, name: str, family: Family) -> Array:
    """For each row of a view, from numbers by sample or from the name of a metadata column."""
    if isinstance(given, str):
        if given not in data.metadata.columns:
            raise InputError(f"`size_factors` names the column {given!r}, which the metadata do not have.")
        given = data.metadata[given].iloc[data.rows(name)].set_axis(data[name].samples)
    else:
        refuse_default_index(given := as_pandas(given), data[name].samples, "Size factors")
    sizes = size_factors_by_view(given, {name: data[name].samples}, {name: family})[name]
    if not sizes.all():
        raise InputError(f"View {name!r}: some size factors are 0. Leave those samples out.")
    return np.asarray(sizes, float)
