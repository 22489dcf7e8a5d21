"""Signed group factor analysis with sparse loadings, by variational Bayes."""

from factorcheck.fit.factors.fitting import FactorFitter, FactorSettings
from factorcheck.fit.factors.problem import FactorInput

__all__ = ["FactorFitter", "FactorInput", "FactorSettings"]
