"""Every reported quantity, defined once. Tables, printing, the report and the docs take their words here."""

from typing import NamedTuple


class Quantity(NamedTuple):
    """A column of a result."""

    label: str
    formula: str
    meaning: str
    #: Whether it prints as a percentage.
    is_fraction: bool = False


def _fraction(label: str, formula: str, meaning: str) -> Quantity:
    return Quantity(label, formula, meaning, is_fraction=True)


VIEW_QUANTITIES = {
    "n_samples": Quantity("samples", "count", "Samples with at least one observation in the view."),
    "n_features": Quantity("features", "count", "Features with at least one observation."),
    "n_observed": Quantity("observed", "count", "Observed entries."),
    "total_ss": Quantity("total variation", "T = ‖HX‖²", "The denominator of the view's fractions."),
    "fitted_energy": Quantity("fitted energy", "‖H Xhat‖²", "The variation of the fit itself."),
    "residual_ss": Quantity("residual sum of squares", "‖R‖²", "What the fit misses."),
    "reconstruction_fraction": _fraction(
        "reconstruction fraction", "‖H Xhat‖² / T", "An energy ratio, not a share: it may exceed 1."
    ),
    "r2": _fraction(
        "R²", "1 - ‖R‖² / T", "The variation explained. Negative if the feature means fit better."
    ),
    "fit_residual_cross": _fraction(
        "fit-residual term", "2⟨H Xhat, HR⟩ / T", "Zero only where the fit is a least-squares projection."
    ),
    "offset": _fraction("offset", "-‖R - HR‖² / T", "What wrong feature means cost."),
    "factor_cross": _fraction(
        "factor cross-terms", "Σ_{j≠k} G_jk / T", "The energy of the sum minus the sum of the energies."
    ),
    "shared_fraction": _fraction(
        "shared energy (non-additive)", "‖HC‖² / T", "The energy of C, the sum of the shared components."
    ),
    "specific_fraction": _fraction(
        "specific energy (non-additive)", "‖HP‖² / T", "The energy of P, the sum of all other components."
    ),
    "shared_specific_cross": _fraction(
        "shared-specific cross-term",
        "2⟨HC, HP⟩ / T",
        "With the two energies, gives the reconstruction fraction.",
    ),
    "shared_share": _fraction(
        "shared", "Σ_{k shared} deviance_share", "What the shared factors hold of `D0`."
    ),
    "specific_share": _fraction(
        "specific", "Σ_{k not shared} deviance_share", "What all other factors hold of it."
    ),
    "deviance_explained": _fraction(
        "explained",
        "1 - D / D0",
        "The fall in the model's own loss from the feature means. R² under squared error.",
    ),
    "deviance_offset": _fraction(
        "offset",
        "deviance_explained - known_share - Σ_k deviance_share",
        "The part that no factor holds: wrong feature means, and what a link's curve adds or takes.",
    ),
    "known_share": _fraction("known", "Σ known.share", "What the size factors and covariates hold."),
    "depth_explained": _fraction("depth alone", "1 - D1 / D0", "What the samples' depths alone explain."),
    "explained_beyond_depth": _fraction(
        "explained beyond depth", "1 - D / D1", "What the model explains of the loss that depth leaves."
    ),
    "offset_beyond_depth": _fraction(
        "offset beyond depth",
        "explained_beyond_depth - Σ share_beyond_depth",
        "The part of that which no factor or covariate holds.",
    ),
}

#: Columns that a view has and its sample groups do not.
WHOLE_VIEW_QUANTITIES = {
    "batch_explained": _fraction(
        "batches",
        "1 - D1 / D1 without groups",
        "What the groups' own feature rates explain beyond depth. All other shares are of what they leave.",
    ),
    "noise_share": _fraction(
        "share of noise",
        "about (√n + √p)² σ² / 2 D0",
        "The headline share that a factor of pure noise reaches.",
    ),
    "active_share": _fraction(
        "threshold",
        "min(noise_share, 1%), unless given",
        "The headline share above which a factor is active.",
    ),
}

HEADLINE_QUANTITIES = {
    "explained": _fraction(
        "explained", "explained_beyond_depth, else deviance_explained", "The fall in loss from the baseline."
    ),
    "known": _fraction("known", "Σ known.headline_share", "What the covariates hold of it."),
    "shared": _fraction("shared", "Σ_{k shared} headline_share", "What the shared factors hold."),
    "specific": _fraction("specific", "Σ_{k not shared} headline_share", "What all other factors hold."),
}

GROUP_QUANTITIES = {
    "group_mean_ss": Quantity(
        "variation of the group's means",
        "B_g = Σ_j n_gj (m_gj - m_j)²",
        "How far the group lies from all samples.",
    ),
    "group_mean_fraction": _fraction(
        "held by the group means",
        "B_g / (T + Σ_g B_g)",
        "Summed over groups: the part of the view's overall variation that the group means alone hold.",
    ),
}

FACTOR_QUANTITIES = {
    "energy_fraction": _fraction(
        "energy (non-additive)", "G_kk / T", "The size of the component alone. Energies do not add up."
    ),
    "share": _fraction(
        "share",
        "(2⟨HX, HA_k⟩ - Σ_j G_jk) / T",
        "The factor's Shapley value. Shares and the offset add up to R².",
    ),
    "sequential": _fraction(
        "sequential increment",
        "(U 1)_k² / T, where G = U'U",
        "The fit's energy along what is new in the component. Depends on the order.",
    ),
    "r2_alone": _fraction(
        "R² alone (non-additive)",
        "(2⟨HX, HA_k⟩ - G_kk) / T",
        "The factor as the whole model: what MOFA prints.",
    ),
    "deviance_share": _fraction(
        "share",
        "⟨s, HA_k⟩ / D0",
        "The share under the model's own loss. Equals `share` under squared error.",
    ),
    "share_beyond_depth": _fraction(
        "share beyond depth", "⟨s, HA_k⟩ / D1", "The same, on the path from the depth baseline to the fit."
    ),
    "headline_share": _fraction(
        "share",
        "share_beyond_depth, else deviance_share",
        "The share to quote. Activity and roles rest on it.",
    ),
    "active": Quantity("active", "headline_share > active_share", "Whether the factor matters in this view."),
    "role": Quantity(
        "role", "shared, specific or inactive", "The factor's part in the model, over all views."
    ),
}

RESIDUAL_QUANTITIES = {
    "n_observed": VIEW_QUANTITIES["n_observed"],
    "residual_ss": VIEW_QUANTITIES["residual_ss"],
    "mse": Quantity("MSE", "Σ r² / n", "Mean squared residual."),
    "rmse": Quantity("RMSE", "√mse", "In the data's units. It does not remove a feature's own variability."),
    "mae": Quantity("MAE", "Σ abs(r) / n", "Mean absolute residual."),
    "bias": Quantity("bias", "Σ r / n", "Mean residual: positive where the data lie above the fit."),
    "positive_fraction": _fraction(
        "above the fit", "#(r > 0) / n", "The fraction of residuals that are positive."
    ),
    "r2": VIEW_QUANTITIES["r2"],
    "divergence": Quantity(
        "divergence", "Σ d(x, xhat)", "The model's own loss, without view or precision weights."
    ),
    "excess": Quantity(
        "excess",
        "Σ d / Σ E[d]",
        "The loss over its expectation: about 1 where the model holds. Rank by this.",
    ),
    "novelty": Quantity(
        "novelty",
        "cos(r, Σ r of others)",
        "Of new samples: how far the scaled residuals are those that others share. About 0 for a known type.",
    ),
    "relative_error": Quantity("relative error", "√(‖R‖² / ‖X‖²)", "Flatters views with large means."),
    "centred_relative_error": Quantity("centred relative error", "√(‖R‖² / T)", "The one to rank views by."),
}

QUANTITIES = (
    VIEW_QUANTITIES
    | WHOLE_VIEW_QUANTITIES
    | HEADLINE_QUANTITIES
    | GROUP_QUANTITIES
    | FACTOR_QUANTITIES
    | RESIDUAL_QUANTITIES
)
