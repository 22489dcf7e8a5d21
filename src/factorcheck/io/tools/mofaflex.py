"""The files of MOFA-FLEX 0.1 and 0.2. The pickle of 0.1 holds only Gaussian processes, and is never read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.io.declared import require_room_for
from factorcheck.io.files import hdf5_text
from factorcheck.io.models import model_reader
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import Origin, StoredFit
from factorcheck.model.size_rule import SizeRule

_LOSSES = {"Normal": "squared", "NegativeBinomial": "negative_binomial", "Bernoulli": "bernoulli"}
#: In a larger group, the tool takes R² on this many random samples, which moves it by up to the tolerance.
R2_SAMPLES, SAMPLED_TOLERANCE = 1000, 0.05


@dataclass
class _FlexView:
    """One view, as either version describes it: `scales * g(Z W' + b)`, with `shifts = scales * b`."""

    likelihood: str
    loadings: Array
    #: Groups x features.
    shifts: Array
    #: The stored R² of each group.
    r2: list[float]
    #: For a normal view, what each group was divided by.
    scales: Array = field(default_factory=lambda: np.ones(1))
    #: Of a negative binomial; or for a normal view, the noise's standard deviation in the data's units.
    dispersion: Array | None = None
    sample_means: Array | None = None


@dataclass
class _FlexFit:
    factors: list[str]
    scores: Array
    views: dict[str, _FlexView]
    nonnegative: bool


@model_reader(lambda source: "mofaflex" in source.hdf5_keys)
def read_mofaflex(path: Path) -> Model:
    """The model in the data's units. The copy for MOFA's readers that a file may hold lacks the scales."""
    with h5py.File(path, "r") as file:
        root = file["mofaflex"]
        version = as_text(root.attrs["version"])
        if not version.startswith(("0.1", "0.2")) or not {"state", "model"} & set(root):
            raise InputError(f"MOFA-FLEX {version} wrote this file, but only 0.1 and 0.2 can be read.")
        state = root.get("state", root)
        require_room_for(state)
        groups, views = hdf5_text(state["group_names"]), hdf5_text(state["view_names"])
        members = {group: hdf5_text(state["sample_names"][group]) for group in groups}
        features = {view: pd.Index(hdf5_text(state["feature_names"][view])) for view in views}
        fit = (_version_1 if "state" in root else _version_2)(state, members, views)
        trace = tuple(state["train_loss_elbo"][()].tolist())
        layer = _layer(state["data_opts"].get("layer"))
    model = _model(fit, members, features)
    is_sampled = max(map(len, members.values())) > R2_SAMPLES
    stored, notes = {}, []
    for name, view in fit.views.items():
        if view.likelihood != "Normal":
            figures = ", ".join(f"{own:.2%}" for own in view.r2)
            message = (
                f"MOFA-FLEX's stored R² ({figures}) has its own formula for a {view.likelihood} view, and "
                "is neither an ordinary R² nor a share of deviance. It is not recomputed."
            )
            notes.append(Note(name, "stored_r2", message))
        elif 0 not in view.r2:  # A negative figure is stored as 0.
            stored[name] = (
                StoredFit(view.r2, tolerance=SAMPLED_TOLERANCE) if is_sampled else StoredFit(view.r2)
            )
    origin = Origin("MOFA-FLEX", details={"version": version}, stored_fit=stored, trace=trace, layer=layer)
    return model.with_details(origin=origin, notes=notes)


def _model(fit: _FlexFit, members: Mapping[str, list[str]], features: Mapping[str, pd.Index]) -> Model:
    samples = pd.Index([sample for own in members.values() for sample in own])
    labels = pd.Categorical(np.repeat(list(members), [len(own) for own in members.values()]), list(members))

    def by_group(values: Array) -> Any:
        return pd.DataFrame(values, list(members)) if len(members) > 1 else values[0]

    terms: dict[str, dict[str, Any]] = {
        key: {} for key in ("loadings", "intercepts", "scales", "loss", "link", "size_factors", "dispersion")
    }
    weights, rules = {}, {}
    for name, view in fit.views.items():
        if view.likelihood not in _LOSSES:
            raise InputError(f"View {name!r} has the likelihood {view.likelihood!r}, which is not supported.")
        # The loadings take the typical scale, and `scales` only what sets the groups apart.
        typical = np.nanmedian(view.scales)
        relative = np.nan_to_num(view.scales / typical, nan=1.0)[:, None] * np.ones_like(view.shifts)
        terms["loadings"][name] = pd.DataFrame(view.loadings * typical, features[name], fit.factors)
        terms["intercepts"][name] = by_group(np.nan_to_num(view.shifts) / relative)
        terms["loss"][name] = _LOSSES[view.likelihood]
        if (relative != 1).any():
            terms["scales"][name] = by_group(relative)
        if view.sample_means is not None:
            is_positive = all(np.nanmin(own) >= 0 for own in (fit.scores, view.loadings, view.shifts))
            terms["link"][name] = "identity" if is_positive else "rectified"
            terms["size_factors"][name] = np.nan_to_num(
                view.sample_means, nan=float(np.nanmean(view.sample_means))
            )
            terms["dispersion"][name] = view.dispersion
            rules[name] = SizeRule(features[name].tolist(), [1.0] * len(features[name]))
        elif view.dispersion is not None:
            weights[name] = pd.Series(view.dispersion**-2.0, features[name])
    model = Model(
        pd.DataFrame(fit.scores, samples, fit.factors),
        groups=pd.Series(labels, samples) if len(members) > 1 else None,
        nonnegative=fit.nonnegative,
        **{key: own for key, own in terms.items() if own},
    )
    return model.with_details(
        weights=weights, size_rules=rules, objective=Objective(l2=[1.0] * len(fit.factors))
    )


def _version_1(state: Any, members: Mapping[str, list[str]], views: list[str]) -> _FlexFit:
    def expected(kind: str, name: str) -> Array:
        return _mixed(state[f"{kind}/mean"][name], [state.get(f"sparse_{kind}_probabilities", {})], name).T

    options, before = state["model_opts"], state["preprocessor_state"]
    is_positive = {group: bool(options["nonnegative_factors"][group][()]) for group in members}
    r2 = pd.DataFrame({group: state["df_r2_full"][group][()] for group in members})
    r2.index = pd.Index(hdf5_text(state["df_r2_full/_index"]))
    found = {}
    for name in views:
        loadings, likelihood = expected("weights", name), options["likelihoods"][name].asstr()[()]
        found[name] = view = _FlexView(
            likelihood, loadings, np.zeros((len(members), len(loadings))), r2.loc[name].tolist()
        )
        if likelihood == "Normal":
            for row, group in enumerate(members):
                statistic = (
                    "min" if is_positive[group] and options["nonnegative_weights"][name][()] else "mean"
                )
                view.shifts[row] = _full(
                    before.get(f"viewstats/{group}/{name}/{statistic}"), len(loadings), name
                )
            is_by_group = state["data_opts/scale_per_group"][()]
            keys = [f"scale/{group}/{name}" if is_by_group else f"scale/{name}" for group in members]
            view.scales = np.concatenate([_full(before.get(key), 1, name) for key in keys])
            # This version holds the inverse of the deviation, in its scaled units.
            view.dispersion = np.nanmedian(view.scales) / _numbers(state["dispersions/mean"][name])
        elif likelihood == "NegativeBinomial":
            view.dispersion = _numbers(state["dispersions/mean"][name])
            view.sample_means = np.concatenate(
                [
                    _full(before.get(f"sample_means/{group}/{name}"), len(own), name)
                    for group, own in members.items()
                ]
            )
    scores = np.vstack([expected("factors", group) for group in members])
    return _FlexFit(hdf5_text(state["factor_names"]), scores, found, all(is_positive.values()))


def _version_2(root: Any, members: Mapping[str, list[str]], views: list[str]) -> _FlexFit:
    state = root["model/state"]
    terms = dict(state["terms"].items())
    for term in terms.values():
        priors = [
            *term.get("state/factor_priors", {}).values(),
            *term.get("state/weight_priors", {}).values(),
        ]
        kinds = [own["class"].asstr()[()] for own in (term, *priors)]
        if kinds[0] != "MofaFlex" or "GSFA" in kinds:
            raise InputError(
                f"A term of the model is made of {listing(dict.fromkeys(kinds))}, whose fit cannot be "
                "rebuilt from the file. Build it with Model(scores, loadings), from the tool's own tables."
            )

    def expected(kind: str, name: str) -> Array:
        parts = []
        for term in terms.values():
            priors = [own.get("state/_probabilities", {}) for own in term[f"state/{kind}_priors"].values()]
            parts.append(_mixed(term[f"state_meanstd/_{kind}s/mean"][name], priors, name))
        return np.hstack(parts)

    table = state["_r2_full"]
    r2 = dict(
        zip(
            zip(hdf5_text(table["view"]), hdf5_text(table["group"]), strict=True),
            table["R2"][()].tolist(),
            strict=True,
        )
    )
    found = {}
    for name in views:
        loadings, stored = expected("weight", name), state["likelihoods"][name]
        own = stored["state"]
        shifts = np.array([_full(own.get(f"_shift/{group}"), len(loadings), name) for group in members])
        figures = [r2.get((name, group), np.nan) for group in members]
        found[name] = view = _FlexView(stored["class"].asstr()[()], loadings, shifts, figures)
        if "state_meanstd/_dispersion/mean" in stored:
            view.dispersion = _numbers(stored["state_meanstd/_dispersion/mean"])
        if view.likelihood == "Normal":
            keys = [
                f"_scale/{group}" if isinstance(own["_scale"], h5py.Group) else "_scale" for group in members
            ]
            view.scales = np.concatenate([_full(own.get(key), 1, name) for key in keys])
        elif view.likelihood == "NegativeBinomial":
            view.sample_means = np.concatenate(
                [_full(own.get(f"_sample_means/{group}"), len(ids), name) for group, ids in members.items()]
            )
    factors = [
        factor if len(terms) == 1 else f"{name}: {factor}"
        for name, term in terms.items()
        for factor in hdf5_text(term["state/_factor_names"])
    ]
    flags = [flag[()] for term in terms.values() for flag in term["state/_nonnegative_factors"].values()]
    return _FlexFit(factors, np.vstack([expected("factor", group) for group in members]), found, all(flags))


def _mixed(means: Any, probabilities: list[Any], name: str) -> Array:
    """Under a spike-and-slab prior, the slab's mean times the probability of the slab."""
    values: Array = means[()].astype(float)
    for own in probabilities:
        if name in own:
            values *= own[name][()]
    return values


def _numbers(dataset: Any) -> Array:
    return np.asarray(dataset[()], float).ravel()


def _full(dataset: Any, size: int, view: str) -> Array:
    """NaN where a group lacks the view."""
    values = np.full(size, np.nan) if dataset is None else _numbers(dataset)
    if len(values) != size:
        raise InputError(
            f"View {view!r}: the groups have different features, and the file does not say which are whose. "
            'Refit with use_var="intersection".'
        )
    return values


def _layer(stored: Any) -> str | dict[str, str] | None:
    """One name or one for each view. Layers that differ between groups are left to the caller."""
    if isinstance(stored, h5py.Group):
        return {view: own for view in stored if isinstance(own := _layer(stored[view]), str)} or None
    return None if stored is None or stored.shape is None else str(stored.asstr()[()])
