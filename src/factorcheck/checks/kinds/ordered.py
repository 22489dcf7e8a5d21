"""Patterns that remain in the residuals along ordered features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, as_names, level_of
from factorcheck.checks.kind import Kind, each_view, inexact_fit, of_panel
from factorcheck.core.errors import counted, listing
from factorcheck.core.types import Array

#: With fewer, the fit absorbs whatever pattern there was.
LEAST_SAMPLES, LEAST_FEATURES = 20, 12
#: A region gets a warning from this multiple of the typical energy.
STRONG_REGION = 2.0
#: A pattern that is spread over all features does not give one stretch this score.
SURE_REGION = 10.0
#: The autocorrelation from which neighbours are said to agree everywhere.
SMOOTH = 0.3
#: Fewer adjacent features than this, shifted in all samples alike, are biased features and no region.
LEAST_SHIFTED = 10
MOSTLY_BIAS = 0.7  # Of a stretch's excess energy: with more from bias, it is a shift.
SWAPPED = 0.3  # A swap explains a stretch if it names this fraction of its samples.
LOCAL = 5  # A stretch is local below one feature in this many.
HOLDS_PATTERN = 0.4  # With this much of a component inside, the pattern is the stretch's own.
STRONG_REPEAT = 0.2  # A smaller excess of autocorrelation changes little.
REPEAT_ERRORS = 4  # Times the scatter of the lags, of which many are tried.


@Kind(
    "Ordered regions",
    "Region of ordered features",
    order=130,
    scope=each_view,
    chart="track",
    needs=[inexact_fit],
    remark=of_panel,
    marks="stretches",
    advice={
        "region": "The factors miss something local, real or technical. Look at those samples along the "
        "features, and try more factors{option}.",
        "repeat": "A plate or array layout, or a periodic signal, can do that. Compare it with the layout.",
        "smooth": "The view holds less independent information than its number of features suggests.",
    },
)
def ordered_region(checked: CheckedView) -> Verdict:
    """The stretches and repeats that `Residuals.along` finds."""
    if checked.name not in checked.checkup.positions:
        return Unable("No `positions` were given for this view.")
    if checked.n_samples < LEAST_SAMPLES or len(checked.view.features) < LEAST_FEATURES:
        return Unable(f"It needs {LEAST_SAMPLES} samples and {LEAST_FEATURES} features.")
    along = checked.residuals.along(checked.name, checked.checkup.positions[checked.name])
    regions = along.regions
    shifted = regions["n_features"] * regions["bias"] ** 2 > MOSTLY_BIAS * (regions["strength"] - 1)
    regions = regions[~shifted | (regions["n_features"] >= LEAST_SHIFTED)]
    swapped = checked.sample_names(checked.rows_named("sample_swap"))
    is_swapped = [np.isin(as_names(own), swapped).mean() > SWAPPED for own in regions["samples"]]
    regions = regions[~_are_part_of_a_pattern(checked, regions) & np.logical_not(is_swapped)]
    # A fit can absorb much of a region. What is left is still serious if it makes a clear pattern.
    held = (_members(checked, regions) @ np.square(checked.clear_patterns.features)).max(axis=1, initial=0)
    is_local = regions["n_features"] < len(checked.view.features) / LOCAL
    strong = regions[(regions["strength"] > STRONG_REGION) | (is_local & (held > HOLDS_PATTERN))]
    if len(regions):
        shown = strong if len(strong) else regions
        top = shown.iloc[0]
        labels = [f"{first} to {last}" for first, last in shown[["first_feature", "last_feature"]].to_numpy()]
        measure = "Residual energy over the usual"
        evidence = Evidence.of_named(measure, "feature", labels, shown["strength"], range(len(shown)))
        chromosome = f"chromosome {top['chromosome']}, " if top["chromosome"] else ""
        message = (
            f"In view {checked.name!r}, the residuals of neighbouring features move together in "
            f"{counted(len(shown), 'stretch', 'stretches')}. The clearest has {top['n_features']} features, "
            f"from {str(top['first_feature'])!r} to {str(top['last_feature'])!r} "
            f"({chromosome}{top['start']:,.12g} to {top['end']:,.12g}), has {evidence.text()} times "
            f"the usual energy, and is strongest in the samples {listing(top['samples'], 3)}."
        )
        features = [name for own in shown["features"] for name in own]
        words = {"option": checked.checkup.rank_option(len(shown))}
        found = Observation(level_of(len(strong)), top["strength"], message, case="region", words=words)
        return replace(found, samples=top["samples"], features=features, evidence=evidence.beside(1, "Usual"))
    if len(along.repeats):
        lag, excess = along.repeats["excess"].idxmax(), along.repeats["excess"].max()
        evidence = Evidence.of_values("Autocorrelation above nearby lags", {f"Lag {lag}": excess})
        message = (
            f"In view {checked.name!r}, residuals repeat every {lag} features: their autocorrelation there "
            f"is {evidence.text()} above that of the lags around it."
        )
        # Any leftover factor gives the lags a scatter of about one over the root of the number of features.
        level = level_of(excess > max(STRONG_REPEAT, REPEAT_ERRORS / np.sqrt(len(along.track))))
        return Observation(level, excess, message, case="repeat", evidence=evidence)
    if (smoothness := along.autocorrelation["autocorrelation"].get(1, 0.0)) > SMOOTH:
        evidence = Evidence.of_values("Autocorrelation", {"Neighbouring features": smoothness})
        message = (
            f"In view {checked.name!r}, the residuals of neighbouring features agree all along the order "
            f"(autocorrelation {evidence.text()}), and in no stretch much more than elsewhere."
        )
        return Observation("note", smoothness, message, case="smooth", evidence=evidence)
    return None


def _members(checked: CheckedView, regions: pd.DataFrame) -> Array:
    """Regions x features: 1 where the feature lies in the region."""
    features = checked.view.features
    inside = [features.isin(own) for own in regions["features"]]
    return np.array(inside, dtype=float).reshape(-1, len(features))


def _are_part_of_a_pattern(checked: CheckedView, regions: pd.DataFrame) -> Array:
    """Whether most of each region's energy is leftover structure that lies mainly outside the regions."""
    patterns = checked.clear_patterns
    inside = _members(checked, regions)
    is_broad = inside.max(axis=0, initial=0) @ np.square(patterns.features) < HOLDS_PATTERN
    energy = np.square(inside @ patterns.features * patterns.singular) @ is_broad
    entries = inside @ checked.summary.overall.count * len(checked.panel.rows) / checked.n_samples
    is_mostly = energy / entries > (regions["strength"].to_numpy() - 1) / 2
    return np.asarray(is_mostly & (regions["score"].to_numpy() < SURE_REGION))
