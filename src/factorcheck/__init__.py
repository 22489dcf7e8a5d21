"""What a multi-omics factor model explains, where it fails and how far to trust it."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that `--help` starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
