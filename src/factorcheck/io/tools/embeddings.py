"""Scores in `obsm` and loadings in `varm`: muon's MOFA or LSI, scanpy's PCA, or any other pair."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_ids, as_text
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.io import stores
from factorcheck.io.annotated import annotated_views, feature_places, is_annotated, is_mudata, modalities
from factorcheck.io.metadata import with_annotation
from factorcheck.io.models import ModelSource, ParsedModel, model_reader
from factorcheck.io.parsed import Choice
from factorcheck.io.tools.factor_tables import plain_model
from factorcheck.io.tools.mofa import mofa_losses, pseudo_data_note
from factorcheck.model.data import UNNAMED, Data
from factorcheck.model.model import Model
from factorcheck.model.records import Origin, StoredFit, Unsaved
from factorcheck.model.tables import float_frame

#: The ratios of a randomised solver fall up to this short of what its components explain.
RANDOMISED = 1e-3
#: An unknown tool is taken to have used the flagged features only if over this share of them have loadings.
MOSTLY_LOADED = 0.5
#: Differences below this part of the scores' spread are float32's rounding.
ROUNDING = 1e-4
LSI = "muon's LSI"
_SUBSET = "If samples or features were dropped from the object after the fit, that may be the only cause."


@dataclass(frozen=True)
class _Pair:
    """Where a model lies: in which object, under which keys, and what the tool recorded about it."""

    holder: Any
    view: str
    obsm: str
    varm: str
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def tool(self) -> str:
        if self.obsm == "X_mofa" and self.varm == "LFs":
            return "muon"
        if self.obsm == "X_lsi" and self.varm == "LSI" and "stdev" in self.record:
            return LSI
        return "scanpy" if "variance_ratio" in self.record else ""

    @property
    def settings(self) -> Mapping[str, Any]:
        params = self.record.get("params", {})
        settings: Mapping[str, Any] = params.get("data", params)
        return settings


def _is_container(source: ModelSource) -> bool:
    return stores.is_store(source.path) if source.path else is_annotated(source.value)


@model_reader(_is_container, is_general=True, objects="an AnnData, a MuData")
def read_embedding(
    source: Any,
    *,
    solution: Any = None,
    obsm: str | None = None,
    varm: str | None = None,
    layer: Any = None,
    center: bool | None = None,
    loss: Any = None,
    link: Any = None,
    lazy: bool | None = False,
) -> list[ParsedModel]:
    """The model in an AnnData or MuData, or its file, over the samples and features that were fitted."""
    with stores.open_store(source, lazy) if isinstance(source, Path) else nullcontext(source) as container:
        return _read(container, _choose(container, solution, obsm, varm), layer, center, loss, link)


def _read(
    container: Any, pair: _Pair, layer: Any, center: bool | None, loss: Any, link: Any
) -> list[ParsedModel]:
    if pair.tool and not (center is None and loss is None and link is None):
        raise InputError(
            f"{pair.tool} records how it fitted the model. Leave out `center`, `loss` and `link`."
        )
    # Where muon fills in absent samples, it takes X whatever it was asked for.
    if layer is None and pair.settings.get("use_obs") != "union":
        raw = "raw" if pair.settings.get("use_raw") else None
        layer = pair.settings.get("layer") or pair.settings.get("use_layer") or raw
    scores, stacked = _table(pair, "obsm", pair.obsm), _table(pair, "varm", pair.varm)
    if pair.tool == "scanpy":  # Users often keep only the first scores.
        stacked = stacked.iloc[:, : scores.shape[1]]
    scores = scores[scores.notna().any(axis=1)]
    loadings, fitted, notes = _fitted_loadings(pair, stacked, bool((scores.to_numpy() >= 0).all()))
    if pair.tool == "muon":
        model = _muon_model(pair, scores, loadings)
    elif pair.tool == "scanpy":
        model = _scanpy_model(pair, scores, loadings)
    elif pair.tool == LSI:
        model = _lsi_model(pair, scores, loadings)
    else:
        model = plain_model(scores, loadings, f"obsm[{pair.obsm!r}]", center=center, loss=loss, link=link)
    assert model.origin is not None
    origin = replace(model.origin, layer=layer, details={"obsm": pair.obsm, "varm": pair.varm})
    data = _own_data(container, pair, model, fitted, layer)
    model = model.with_details(data=data, origin=origin, notes=notes)
    if pair.tool == LSI and data is None:
        raise InputError("muon standardised the LSI's scores, and `X` is needed to undo that. Put it back.")
    if pair.settings.get("use_obs") == "intersection" and not model.samples.is_monotonic_increasing:
        return [ParsedModel(_in_sorted_order(model)), ParsedModel(model)]
    return [ParsedModel(model, has_standardised_scores=pair.tool == LSI)]


def _in_sorted_order(model: Model) -> Model:
    """muon fits the samples that all modalities have in sorted order, and writes their scores unsorted."""
    message = (
        'With use_obs="intersection", muon wrote the scores to the wrong samples: they are in the order '
        "of the sorted ids. They are put right here, but obsm['X_mofa'] and all made from it (neighbours, "
        "UMAP, clusters) are still wrong. Replace it with this model's `scores`."
    )
    scores = model.scores.set_axis(model.samples.sort_values()).loc[model.samples]
    return model.with_terms(scores=scores).with_details(notes=[Note("", "recovered", message, "warning")])


def _known_pairs(holder: Any, view: str) -> dict[str, _Pair]:
    """muon's keys, scanpy's keys, and the one key for everything that scanpy's `key_added` gives."""
    keys = {"mofa": ("X_mofa", "LFs"), "pca": ("X_pca", "PCs"), "lsi": ("X_lsi", "LSI")}
    keys |= {key: (key, key) for key in holder.obsm if "variance_ratio" in _record(holder, key)}
    return {
        name: _Pair(holder, view, scores, loadings, _record(holder, name))
        for name, (scores, loadings) in keys.items()
        if scores in holder.obsm and loadings in holder.varm
    }


def _record(holder: Any, key: str) -> Mapping[str, Any]:
    record = holder.uns.get(key)
    return record if isinstance(record, Mapping) else {}


def _choose(container: Any, solution: Any, obsm: str | None, varm: str | None) -> _Pair:
    inner = dict(container.mod) if is_mudata(container) else {}
    joint = _known_pairs(container, UNNAMED)
    pairs = joint | {
        f"{view}:{name}": pair
        for view, part in inner.items()
        for name, pair in _known_pairs(part, view).items()
    }
    if obsm is not None or varm is not None:
        if obsm is None or varm is None or solution is not None:
            raise InputError("Give both `obsm` and `varm` (--obsm, --varm), or `solution` alone.")
        view, _, key = obsm.partition(":")
        chosen = _Pair(container, UNNAMED, obsm, varm)
        if key and view in inner:
            chosen = _Pair(inner[view], view, key, varm.removeprefix(f"{view}:"))
        same = (own for own in pairs.values() if own.holder is chosen.holder)
        return next((own for own in same if (own.obsm, own.varm) == (chosen.obsm, chosen.varm)), chosen)
    # An LSI is a step in preparing one modality, so it is read only if it is asked for or alone.
    main = [[own for own in found.values() if own.obsm != "X_lsi"] for found in (joint, pairs)]
    if solution is None and len(foremost := main[0] or main[1] or list(pairs.values())) == 1:
        return foremost[0]
    if solution in pairs:
        return pairs[solution]
    if pairs:
        raise InputError(
            f"The models here are {listing(pairs, 20)}. Choose one with `solution` (--solution)."
        )
    raise InputError(
        f"No MOFA, PCA or LSI was found. `obsm` holds {listing(container.obsm, 20) or 'nothing'} and `varm` "
        f"{listing(container.varm, 20) or 'nothing'}: name the scores and loadings with `obsm` and `varm` "
        "(--obsm, --varm)."
    )


def _table(pair: _Pair, slot: str, key: str) -> pd.DataFrame:
    tables = getattr(pair.holder, slot)
    if key not in tables:
        raise InputError(
            f"`{slot}` has no {key!r}; it holds {listing(tables, 20) or 'nothing'}. Check the key."
        )
    names = pair.holder.obs.index if slot == "obsm" else pair.holder.var.index
    return float_frame(tables[key], f"{slot}[{key!r}]").set_axis(as_ids(names, f"The ids of {slot}"))


def _fitted_loadings(
    pair: _Pair, stacked: pd.DataFrame, nonnegative_scores: bool
) -> tuple[dict[str, pd.DataFrame], dict[str, Array], list[Note]]:
    """Each view's loadings without the zero or NaN rows that pad unfitted features, and which rows stay."""
    loadings, kept, notes = {}, {}, []
    for view, part in modalities(pair.holder, pair.view).items():
        own = stacked
        if is_mudata(pair.holder):
            places = feature_places(pair.holder, view)
            own = stacked.iloc[places].set_axis(as_ids(part.var.index, "Feature ids"))
        values = own.to_numpy()
        loaded = np.nan_to_num(values).any(axis=1)
        given = ~np.isnan(values).all(axis=1)
        # NMF may fit a feature as zero; a signed model never does so exactly.
        fitted = given if nonnegative_scores and not (values < 0).any() and loaded.any() else loaded
        if pair.tool:  # The flags may have been set anew since the fit.
            fitted = loaded
        elif (mask := _mask(part, loaded)) is not None:
            fitted = mask & given
        if fitted.any():
            loadings[view] = own[fitted]
        if not fitted.all():
            message = f"Left out {counted(int((~fitted).sum()), 'feature')} that the model was not fitted to."
            notes.append(Note(view, "reading", message))
        kept[view] = fitted
    return loadings, kept, notes


def _mask(part: Any, loaded: Array) -> Array | None:
    """The features that are flagged as variable, if the loadings bear out that those were used."""
    if "highly_variable" not in part.var:
        return None
    mask: Array = pd.Series(np.asarray(part.var["highly_variable"])).eq(True).to_numpy()
    is_borne_out = mask.any() and not (loaded & ~mask).any() and loaded[mask].mean() > MOSTLY_LOADED
    return mask if is_borne_out else None


def _scanpy_model(pair: _Pair, scores: pd.DataFrame, loadings: dict[str, pd.DataFrame]) -> Model:
    names = [f"PC{number + 1}" for number in range(scores.shape[1])]
    loadings = {view: own.set_axis(names, axis=1) for view, own in loadings.items()}
    model = Model(scores.set_axis(names, axis=1), loadings)
    if not _was_centred(pair, scores.to_numpy()):
        return model.with_details(origin=Origin("scanpy"))
    r2 = float(np.sum(pair.record["variance_ratio"][: len(names)], dtype=float))
    stored = {
        view: StoredFit([r2], tolerance=RANDOMISED, is_pca=True) for view in loadings if len(loadings) == 1
    }
    unsaved = dict.fromkeys(loadings, Unsaved(("best",)))
    return model.with_details(origin=Origin("scanpy", unsaved=unsaved, stored_fit=stored))


def _was_centred(pair: _Pair, scores: Array) -> bool:
    """scanpy centres under chunked=True whatever `zero_center` says, and under None it does not."""
    if pair.settings.get("zero_center") or (np.abs(scores.mean(axis=0)) <= ROUNDING * scores.std()).all():
        return True
    if "zero_center" in pair.settings:
        return False
    # Older files leave a None out. Unless samples were dropped, uncentred scores have the stored variances.
    variances = np.asarray(pair.record.get("variance", ()))[: scores.shape[1]]
    return len(variances) < scores.shape[1] or not np.allclose(scores.var(axis=0), variances, RANDOMISED)


def _lsi_model(pair: _Pair, scores: pd.DataFrame, loadings: dict[str, pd.DataFrame]) -> Model:
    """An uncentred SVD, whose scores the data will bring back to `U S`."""
    ((view, axes),) = loadings.items()
    if axes.shape[1] != scores.shape[1]:
        raise InputError(
            f"obsm['X_lsi'] has {scores.shape[1]} components and varm['LSI'] {axes.shape[1]}. Drop the same "
            "ones from both."
        )
    # Only the first axis of non-negative data has one sign. It follows depth, so it is often dropped.
    first = axes.to_numpy()[:, 0]
    has_first = abs(first.sum()) >= (1 - ROUNDING) * np.abs(first).sum()
    names = [f"LSI{number + (1 if has_first else 2)}" for number in range(scores.shape[1])]
    model = Model(scores.set_axis(names, axis=1), {view: axes.set_axis(names, axis=1)})
    notes = [Note(view, "recovered", "muon standardised the scores; they have their means and spreads back.")]
    if not has_first:
        return model.with_details(origin=Origin(LSI, unsaved={view: Unsaved(("best",))}), notes=notes)
    deviations, stored = np.asarray(pair.record["stdev"], float)[: len(names)], {}
    squares = np.square(scores.to_numpy()).sum(axis=0)
    is_whole = np.allclose(squares, len(scores), ROUNDING) or np.allclose(squares, 1, ROUNDING)
    if is_whole and np.allclose(np.square(axes.to_numpy()).sum(axis=0), 1, ROUNDING):
        explained = float(np.square(deviations).sum() * (len(scores) - 1))
        stored[view] = StoredFit(explained_ss=explained, source="muon's singular values imply")
    return model.with_details(origin=Origin(LSI, stored_fit=stored), notes=notes)


def _muon_model(pair: _Pair, scores: pd.DataFrame, loadings: dict[str, pd.DataFrame]) -> Model:
    settings, views = pair.settings, list(modalities(pair.holder, pair.view))
    likelihoods = [as_text(name) for name in settings.get("likelihoods", ["gaussian"] * len(views))]
    by_view = dict(zip(views, likelihoods, strict=True))
    losses = mofa_losses({view: by_view[view] for view in loadings})
    label = settings.get("groups_label")
    if label is not None and label not in pair.holder.obs:
        raise InputError(f"The model's groups come from obs[{label!r}], which is gone. Put that column back.")
    model = Model(scores, loadings, groups=None if label is None else pair.holder.obs[label], **losses)
    groups = [] if model.groups is None else list(model.groups.cat.categories)
    gaussian = Unsaved(("means",), ("none", "view"))
    if "scale_views" in settings:
        scaling = "view" if settings["scale_views"] or settings["scale_groups"] else "none"
        if settings["scale_groups"] and groups:
            scaling = "group"
        gaussian = Unsaved(("means" if settings["center_groups"] else "none",), (scaling,))
    unsaved, stored, notes = {}, {}, []
    for view in loadings:
        is_gaussian = by_view[view] == "gaussian"
        unsaved[view] = gaussian if is_gaussian else Unsaved(("best",))
        variance = pair.record.get("variance")
        own = variance.get(view) if isinstance(variance, Mapping) else None
        if isinstance(own, Mapping):
            own = [own[group] for group in groups] if set(groups) == set(own) else None
        r2 = np.atleast_2d([] if own is None else own).astype(float) / 100
        if r2.shape != (max(len(groups), 1), scores.shape[1]):
            continue
        # muon keeps no total, so the view's strongest factor stands in for it.
        factor = int(np.nan_to_num(r2).sum(axis=0).argmax())
        if is_gaussian:
            stored[view] = StoredFit(r2[:, factor].tolist(), factor, advice=_SUBSET)
        else:
            notes.append(pseudo_data_note(view, f"up to {r2.max():.2%} for one factor"))
    return model.with_details(origin=Origin("muon", unsaved=unsaved, stored_fit=stored), notes=notes)


def _own_data(container: Any, pair: _Pair, model: Model, fitted: dict[str, Array], layer: Any) -> Data | None:
    """The fitted part of the container's matrices; None if they were removed to save space."""
    parts = {view: modalities(container, pair.view)[view] for view in model.views}
    if layer is None and any(part.X is None for part in parts.values()):
        return None
    views, metadata = {}, []
    for name, part in parts.items():
        found = annotated_views(container, name, Choice("layer", layer))[name]
        view, columns = found.view, fitted[name]
        if not view.features.equals(part.var.index):  # `.raw` has its own features.
            columns = view.features.isin(model.loadings[name].index)
        views[name] = view.select(np.flatnonzero(view.samples.isin(model.samples)), np.flatnonzero(columns))
        metadata += found.metadata
    return with_annotation(Data(views), metadata, None)
