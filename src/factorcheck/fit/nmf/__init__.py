"""Joint non-negative matrix factorisation."""

from factorcheck.fit.nmf.fitting import fit_nmf, fit_prepared
from factorcheck.fit.nmf.settings import NmfSettings

__all__ = ["NmfSettings", "fit_nmf", "fit_prepared"]
