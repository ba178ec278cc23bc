"""The dynamic models. A new one is a file here, and a line in each part of this registry that it needs."""

from typing import NamedTuple

from gridtrial.core.compiled import Table, inline
from gridtrial.grid.transmission.models import gencls, genrou, sexs, tgov1

# In the order in which they start: a machine tells its controls what it needs.
MODELS = {model.name: model for model in (genrou.MODEL, gencls.MODEL, sexs.MODEL, tgov1.MODEL)}


class Models(NamedTuple):
    """A table for each model that has states."""

    GENROU: Table
    SEXS: Table
    TGOV1: Table


@inline
def set_emfs(models: Models, units: Table, x: Table) -> None:
    genrou.set_emf(models.GENROU, units, x)


@inline
def derive(models: Models, units: Table, x: Table, dx: Table) -> None:
    """Controls come first, because the machines use their outputs."""
    sexs.derive(models.SEXS, units, x, dx)
    tgov1.derive(models.TGOV1, units, x, dx)
    genrou.derive(models.GENROU, units, x, dx)
