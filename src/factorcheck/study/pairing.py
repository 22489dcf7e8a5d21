"""Pairs the views, samples and features of a model with those of its data."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, require_choice
from factorcheck.core.ids import has_ids, mismatch_hint, pair_features, pair_samples, refuse_reordered_rows
from factorcheck.core.notes import Note, notes_from
from factorcheck.core.types import Array
from factorcheck.model.data import UNNAMED, Data, View
from factorcheck.model.model import Model
from factorcheck.study.aligned import AlignedView, Study

_PLACES = {
    "model": "in the model but absent from the data",
    "data": "in the data but not in the model",
    "other views": "absent from this view but present in others",
}


@dataclass
class Ledger:
    """What had no partner, and what was assumed."""

    notes: list[Note] = field(default_factory=list)
    unmatched: list[pd.DataFrame] = field(default_factory=list)

    def leave_out(self, view: str, kind: str, ids: pd.Index, only_in: str, hint: str = "") -> None:
        """Record ids that are found on one side only."""
        if len(ids):
            self.unmatched.append(pd.DataFrame({"view": view, "kind": kind, "id": ids, "only_in": only_in}))
            message = f"{counted(len(ids), kind)} {_PLACES[only_in]}: {listing(ids, 3)}.{hint}"
            self.notes.append(Note(view, "absent" if only_in == "other views" else "unmatched", message))

    def table(self) -> pd.DataFrame:
        """All unmatched ids."""
        if not self.unmatched:
            return pd.DataFrame(columns=["view", "kind", "id", "only_in"])
        return pd.concat(self.unmatched, ignore_index=True)


def align(model: Model, data: Data, match: str = "id") -> Study:
    """Pair `model` with `data`. With `match="position"`, ids are ignored and the shapes must agree."""
    model.require_scores()
    require_choice("match", match, ("id", "position"))
    ledger = Ledger(notes_from(model.notes))
    data = pair_views(model, data, ledger)
    by_id = match == "id"
    ledger.notes += notes_from(data.notes) if by_id else data.reading_notes
    if not by_id:
        ledger.notes.append(Note("", "ids", "Samples and features were paired by position, as asked."))
    labels, score_rows, places = _pair_samples(model, data, by_id, ledger)

    used = np.zeros(len(labels), dtype=bool)
    for place in places.values():
        used[place[place >= 0]] = True
    position = np.cumsum(used) - 1
    views = {}
    for name in data.views:
        kept = np.flatnonzero(places[name] >= 0)
        absent = np.ones(len(labels), dtype=bool)
        absent[places[name][kept]] = False
        strangers = data[name].samples[places[name] < 0]
        hint = mismatch_hint(strangers, labels[absent]) if len(strangers) and absent.any() else ""
        ledger.leave_out(name, "sample", strangers, "data", hint)
        ledger.leave_out(name, "sample", labels[absent & ~used], "model")
        ledger.leave_out(name, "sample", labels[absent & used], "other views")
        features, model_columns, data_columns = pair_view_features(model, data[name], name, by_id, ledger)
        views[name] = AlignedView(
            name=name,
            matrix=data[name].matrix.select(kept, data_columns),
            rows=position[places[name][kept]],
            data_rows=kept,
            features=features,
            model_columns=model_columns,
            data_columns=data_columns,
            predictor=model.predictor(name).select(score_rows[name][kept], model_columns),
        )
    samples = labels if used.all() else labels[used]
    return Study(model, data, views, samples, ledger.table(), tuple(ledger.notes))


def view_partners(model: Model, data: Data) -> dict[str, str]:
    """For each of the model's views that the data have, the data's name for it."""
    partners = {name: name for name in model.views if name in data.views}
    for name in model.views:
        alike = [own for own in data.views if own.casefold() == name.casefold() and own not in model.views]
        if name not in partners and len(alike) == 1 and alike[0] not in partners.values():
            partners[name] = alike[0]
    if not partners and len(model.views) == len(data.views) == 1:
        partners = {model.views[0]: data.views[0]}
    elif not partners and UNNAMED in (*model.views, *data.views):
        overlapping = [
            (name, own)
            for name in model.views
            for own in data.views
            if has_ids(data[own].features) and model.loadings[name].index.isin(data[own].features).any()
        ]
        partners = dict(overlapping) if len(overlapping) == 1 else {}
    if not partners:
        raise InputError(
            f"The model's views are {listing(model.views, 20)}, the data's {listing(data.views, 20)}. "
            "Name the data as the model does: a dict by view, or VIEW=FILE on the command line."
        )
    return partners


def pair_views(model: Model, data: Data, ledger: Ledger) -> Data:
    """The data's views that the model has, under the model's names and in its order."""
    partners = view_partners(model, data)
    for name in model.views:
        ledger.leave_out(name, "view", pd.Index([] if name in partners else [name]), "model")
    for own in data.views:
        ledger.leave_out(own, "view", pd.Index([] if own in partners.values() else [own]), "data")
    if list(partners.items()) == list(zip(data.views, data.views, strict=True)):
        return data
    return data.with_views({name: data[partners[name]] for name in model.views if name in partners})


def _pair_samples(
    model: Model, data: Data, by_id: bool, ledger: Ledger
) -> tuple[pd.Index, dict[str, Array], dict[str, Array]]:
    """Sample labels; and for each row of each view, its row of scores and its label's position, or -1."""
    if by_id and has_ids(model.samples):
        score_rows = {name: _rows_by_id(model, data[name], name, ledger) for name in data.views}
        places = {name: np.append(model.rows(name), -1)[rows] for name, rows in score_rows.items()}
        return model.samples, score_rows, places
    for name in data.views if by_id else ():
        _refuse_other_order(model, name, "sample", data[name].samples)
    if by_id and model.has_common_scores:
        labels, places = _order_of_data(model, data)
        return labels, places, places
    for name in data.views:
        _require_size(name, "sample", len(model.view_scores(name)), data[name])
    score_rows = {name: np.arange(len(data[name].samples)) for name in data.views}
    if by_id:
        return data.samples, score_rows, {name: data.rows(name) for name in data.views}
    named = (ids for ids in (model.samples, *(data[name].samples for name in data.views)) if has_ids(ids))
    return next(named, model.samples), score_rows, {name: model.rows(name) for name in data.views}


def _rows_by_id(model: Model, view: View, name: str, ledger: Ledger) -> Array:
    known = model.view_scores(name).index
    _require_ids(name, "sample", view.samples)
    pairing = pair_samples(view.samples, known, f"View {name!r}")
    if (pairing.positions < 0).all():
        _refuse_strangers(name, "sample", view.samples, known, view.features)
    if pairing.respelled:
        ledger.notes.append(Note(name, "ids", pairing.describe_respelling()))
    return pairing.positions


def _order_of_data(model: Model, data: Data) -> tuple[pd.Index, dict[str, Array]]:
    """For scores without ids: the one sample order that all views follow."""
    fullest = max(data.views, key=lambda name: len(data[name].samples))
    place = np.full(len(data.samples), -1)
    place[data.rows(fullest)] = np.arange(len(data[fullest].samples))
    places = {name: place[data.rows(name)] for name in data.views}
    for name, rows in places.items():
        if (rows < 0).any() or (np.diff(rows) < 0).any():
            raise InputError(
                f"The scores have no sample ids, and the views {fullest!r} and {name!r} differ in their "
                "samples or order, so the scores could follow either. Pass them as a DataFrame with ids."
            )
    _require_size(fullest, "sample", len(model.samples), data[fullest])
    return data[fullest].samples, places


def pair_view_features(
    model: Model, view: View, name: str, by_id: bool, ledger: Ledger
) -> tuple[pd.Index, Array, Array]:
    """The labels of the features that both sides have, their rows of loadings and their columns of data."""
    known = model.loadings[name].index
    if not (by_id and has_ids(known)):
        _require_size(name, "feature", len(known), view)
        if by_id:
            _refuse_other_order(model, name, "feature", view.features)
        return known if has_ids(known) else view.features, np.arange(len(known)), np.arange(len(known))
    _require_ids(name, "feature", view.features)
    columns = pair_features(known, view.features, f"View {name!r}")
    found = np.flatnonzero(columns >= 0)
    if not len(found):
        _refuse_strangers(name, "feature", view.features, known, view.samples)
    lacking, strangers = known[columns < 0], view.features.delete(columns[found])
    hint = mismatch_hint(strangers, lacking) if len(strangers) and len(lacking) else ""
    ledger.leave_out(name, "feature", lacking, "model", hint)
    ledger.leave_out(name, "feature", strangers, "data")
    return known[found], found, columns[found]


def _refuse_other_order(model: Model, name: str, kind: str, ids: pd.Index) -> None:
    """A model without ids follows the data's order, which must then be that of its labelled arguments."""
    refuse_reordered_rows(ids, f"View {name!r}", kind)
    for view, axis, argument, own in model.implied_ids:
        if (view, axis) == (name, kind) and set(own) == set(ids) and list(own) != list(ids):
            table = "scores" if kind == "sample" else "loadings"
            raise InputError(
                f"View {name!r}: the {table} have no {kind} ids, and `{argument}` lists the {kind}s in "
                f"another order than the data, so the {table} could follow either. Pass them as a DataFrame "
                "with ids."
            )


def _require_ids(name: str, kind: str, ids: pd.Index) -> None:
    if not has_ids(ids):
        raise InputError(
            f"View {name!r}: the model has {kind} ids but the data have none, and tools may reorder {kind}s. "
            'Pass a DataFrame with ids, or match="position" if you are sure that the order is the model\'s.'
        )


def _require_size(name: str, kind: str, expected: int, view: View) -> None:
    size, other = view.matrix.shape if kind == "sample" else view.matrix.shape[::-1]
    if size != expected:
        fix = (
            "They look transposed: samples go in rows." if other == expected else "Match them by id instead."
        )
        raise InputError(
            f"View {name!r}: the model has {counted(expected, kind)}, but the data have {size:,} "
            f"(shape {view.matrix.shape}). {fix}"
        )


def _refuse_strangers(name: str, kind: str, ids: pd.Index, known: pd.Index, other_axis: pd.Index) -> None:
    hint = mismatch_hint(ids, known, "ids" if kind == "sample" else "")
    hint = hint or " Check that these are the data that the model was fitted to."
    if has_ids(other_axis) and known.isin(other_axis).any():
        hint = " The table looks transposed: samples go in rows."
    raise InputError(
        f"View {name!r}: the model ({listing(known, 3)}) and the data ({listing(ids, 3)}) have no {kind} ids "
        f"in common.{hint}"
    )
