"""Signed group factor analysis with sparse loadings, by variational Bayes."""

from factorcheck.fit.factors.fitting import FactorFitter, FactorSettings
from factorcheck.fit.factors.views import FactorInput

__all__ = ["FactorFitter", "FactorInput", "FactorSettings"]
