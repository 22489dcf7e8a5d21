"""How well an imported model fits."""

import factorcheck as fc


def r2(model, data=None):
    result = fc.decompose(model, data)
    assert "warning" not in set(result.notes["level"])
    return result.views["r2"].to_dict()


def uncentred_r2(model, data=None):
    return 100 * (1 - fc.inspect_residuals(model, data).views["relative_error"].item() ** 2)
