"""Gives a MOFA model back the ids that its file cut short, from the data that it is paired with."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.notes import Note
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.pairing import view_partners

#: Before 0.7, mofapy2 saved names as strings of this many bytes.
LONGEST_NAME = 50


def with_whole_names(model: Model, data: Data) -> Model:
    """The model under the data's ids, wherever exactly one of them begins with a name that was cut."""
    if model.origin is None or model.origin.tool != "MOFA":
        return model
    samples, notes = _whole(model.samples, data.samples, "", "sample")
    features = {}
    for view, own in view_partners(model, data).items():
        features[view], more = _whole(model.loadings[view].index, data[own].features, view, "feature")
        notes += more
    if not samples and not any(features.values()):
        return model.with_details(notes=notes) if notes else model
    held = model.data
    if held is not None:
        views = {
            view: replace(
                held[view],
                samples=_renamed(held[view].samples, samples),
                features=_renamed(held[view].features, features.get(view, {})),
            )
            for view in held.views
        }
        held = held.with_views(views).with_metadata(held.metadata.rename(index=samples))
    names = {view: features.get(view, {}) for view in model.views}
    weights = {view: own.rename(index=names[view]) for view, own in model.weights.items()}
    return model.with_terms(
        scores=model.scores.rename(index=samples),
        groups=None if model.groups is None else model.groups.rename(index=samples),
        loadings={view: own.rename(index=names[view]) for view, own in model.loadings.items()},
        intercepts={view: own.T.rename(index=names[view]).T for view, own in model.intercepts.items()},
    ).with_details(data=held, weights=weights, notes=notes)


def _renamed(ids: pd.Index, names: dict[str, str]) -> pd.Index:
    return pd.Index([names.get(name, name) for name in ids])


def _whole(saved: pd.Index, given: pd.Index, view: str, kind: str) -> tuple[dict[str, str], list[Note]]:
    if not has_ids(saved) or not has_ids(given):
        return {}, []
    uses = Counter(name for name in saved[~saved.isin(given)] if len(name.encode()) >= LONGEST_NAME - 3)
    candidates: dict[str, list[str]] = {}
    for name in given[~given.isin(saved)] if uses else ():
        # Tables lose a space that ends the cut name, as they may lose half a character.
        cut = name.encode()[:LONGEST_NAME].decode(errors="ignore")
        if cut in uses or (cut := cut.rstrip()) in uses:
            candidates.setdefault(cut, []).append(name)
    whole = {cut: names[0] for cut, names in candidates.items() if len(names) == 1 == uses[cut]}
    notes, cause = [], f"MOFA cut its names to {LONGEST_NAME} characters"
    if whole:
        notes.append(Note(view, "ids", f"{cause}. The data gave back {counted(len(whole), kind + ' id')}."))
    if unclear := [name for cut, names in candidates.items() if cut not in whole for name in names]:
        message = (
            f"{cause}, so the {kind}s {listing(unclear, 3)} cannot be told apart, and are left out. If the "
            'data are in the order that was fitted, pass match="position".'
        )
        notes.append(Note(view, "ids", message, "warning"))
    return whole, notes
