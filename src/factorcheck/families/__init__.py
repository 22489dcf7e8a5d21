"""One family for each loss. Code outside this package asks a family what it does, never what it is called."""

from factorcheck.core.plugins import import_modules
from factorcheck.families.base import Family
from factorcheck.families.resolve import resolve_family
from factorcheck.families.squared import SQUARED_ERROR

import_modules(__name__)

__all__ = ["SQUARED_ERROR", "Family", "resolve_family"]
