"""The charts. A function marked with `@chart`, in any file here, becomes part of `fc.plot`."""

from factorcheck.core.plugins import import_modules
from factorcheck.plot.figure import CHARTS

import_modules(__name__)
__all__ = ["CHARTS"]
