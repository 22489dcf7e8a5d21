"""Signed group factor analysis with sparse loadings, by variational Bayes."""

from factorcheck.fit.factors.api import FactorSettings, fit_factors, fit_prepared
from factorcheck.fit.factors.views import FactorInput

__all__ = ["FactorInput", "FactorSettings", "fit_factors", "fit_prepared"]
