"""Whether the optional packages are here."""

from importlib.util import find_spec

from gridtrial.core.errors import InputError


def need_ml_extra() -> None:
    if not find_spec("torch"):
        raise InputError(
            "SplitNN needs PyTorch, which is in the 'ml' extra: in gridtrial's folder, "
            "run pip install '.[ml]'"
        )
