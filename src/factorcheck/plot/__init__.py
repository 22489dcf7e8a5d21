"""Every chart of the report, as a function that returns an Altair chart.

Each takes a `Check`, or the `Variance` or `Residuals` that it draws. A chart of one view has a panel for
every view if none is named. Save one with `chart.save("figure.pdf")`, or as `.svg`, `.png` or `.html`.
"""

from factorcheck.plot import errors, factors, inputs, ordered, patterns, refits, sharing, variation
from factorcheck.plot.figure import as_chart, as_view_chart, panels

coverage = as_chart(inputs.coverage)
convergence = as_chart(inputs.convergence)

explained = as_chart(variation.explained)
factor_shares = as_chart(variation.factor_shares)
reconciliation = as_view_chart(variation.reconciliation)
sequential = as_chart(variation.sequential)
score_correlation = as_chart(variation.score_correlation)
groups = as_view_chart(variation.groups)

pooled = as_chart(sharing.pooled)
sharing_threshold = as_chart(sharing.sharing_threshold)
agreement = as_chart(sharing.agreement)
cross_covariances = as_chart(sharing.cross_covariances)

error_map = as_chart(errors.error_map)
sample_errors = as_view_chart(errors.sample_errors)
feature_errors = as_view_chart(errors.feature_errors)
scores = as_chart(factors.scores)
loadings = as_view_chart(factors.loadings)
top_loadings = as_view_chart(factors.top_loadings)

by_fitted = as_view_chart(patterns.by_fitted)
residual_map = as_view_chart(patterns.residual_map)
structure = as_view_chart(patterns.structure)
cosine_pairs = as_view_chart(patterns.cosine_pairs)
track = as_view_chart(ordered.track)
error_track = as_view_chart(ordered.error_track)
autocorrelation = as_view_chart(ordered.autocorrelation)
divergence = as_view_chart(errors.divergence)
outlier_correction = as_view_chart(errors.outlier_correction)
joint_structure = as_chart(patterns.joint_structure)
view_similarity = as_chart(patterns.view_similarity)

covariates = as_chart(factors.covariates)
rank_curve = as_chart(refits.rank_curve)
stability = as_chart(refits.stability)
sharing_against_chance = as_chart(refits.sharing_against_chance)

__all__ = [name for name, value in list(vars().items()) if hasattr(value, "__wrapped__")]
__all__ += ["panels"]
del as_chart, as_view_chart
