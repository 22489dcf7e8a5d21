"""The kinds of finding. A function marked with `@Kind(...)`, in any file here, is run by every check."""

from factorcheck.checks.kind import KINDS, STEPS
from factorcheck.core.plugins import import_modules

import_modules(__name__)
__all__ = ["KINDS", "STEPS"]
