"""Imports Ray, or says how to get it."""

import headrace
from headrace.runtime import _membership

try:
    import ray
except ModuleNotFoundError as error:
    if error.name != "ray":
        raise
    raise ModuleNotFoundError(_membership.NO_RAY, name="ray") from None

if ray is headrace:
    raise NotImplementedError(
        "`headrace run` keeps a program on this machine, whatever address it gives to init(). "
        "Start it with `headrace run --cluster`."
    )

__all__ = ["ray"]
