"""Packages in which a new file is enough: each module registers what it defines when it is imported."""

from importlib import import_module
from pkgutil import iter_modules


def import_modules(package: str) -> None:
    """Import every module of a package but its kernels, which would load numba."""
    for module in iter_modules(import_module(package).__path__):
        if not module.name.endswith("kernels"):
            import_module(f"{package}.{module.name}")
