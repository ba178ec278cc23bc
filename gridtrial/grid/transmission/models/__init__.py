"""The dynamic models. A new one is a file here and a name in `MODELS`."""

from collections.abc import Callable

from gridtrial.core.compiled import Table, inline
from gridtrial.grid.transmission.models import (
    dc_exciters,
    esst3a,
    exst1,
    gencls,
    genrou,
    gensal,
    hygov,
    ieeeg1,
    sexs,
    stabilisers,
    tgov1,
)
from gridtrial.grid.transmission.models.base import ROLES, Equations

_ALL = (
    genrou.MODEL, gensal.MODEL, gencls.MODEL, tgov1.MODEL, ieeeg1.MODEL, hygov.MODEL, *stabilisers.MODELS,
    sexs.MODEL, exst1.MODEL, esst3a.MODEL, *dc_exciters.MODELS,
)  # fmt: skip
MODELS = {model.name: model for model in sorted(_ALL, key=lambda model: ROLES.index(model.role))}

Tables = tuple[Table, ...]  # One for each of MODELS.
Step = Callable[[Tables, Table, Table, Table], None]


def _in_turn(steps: list[Equations | None], at: int = 0) -> Step:
    """One compiled function that gives each model its own table."""
    if at == len(steps):
        return inline(lambda tables, units, x, dx: None)
    own, rest = steps[at], _in_turn(steps, at + 1)
    if own is None:
        return rest

    @inline
    def step(tables: Tables, units: Table, x: Table, dx: Table) -> None:
        if len(tables[at]):
            own(tables[at], units, x, dx)
        rest(tables, units, x, dx)

    return step


set_emfs = _in_turn([model.set_emf for model in MODELS.values()])
derive = _in_turn([model.derive for model in MODELS.values()])
