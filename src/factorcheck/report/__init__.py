"""The report: one self-contained HTML page."""

import lazy_loader

# Jinja and the charts load with the first page.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
