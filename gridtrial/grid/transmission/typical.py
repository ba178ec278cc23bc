"""Typical data for machines that a case gives none for: a round-rotor steam unit with a plain exciter."""

from pathlib import Path

import numpy as np

from gridtrial.grid.transmission.case import Case
from gridtrial.grid.transmission.readers.fields import Record

LOADING, VALVE_LIMIT = 0.8, 0.9  # Per unit of its rating, so that it has at least 10 % in reserve.
_MACHINE = "GENROU 7 0.03 0.7 0.05 4.5 2 1.8 1.7 0.3 0.55 0.22 0.15 0 0"
_EXCITER = "SEXS 0.1 10 100 0.05 -4 6"
_GOVERNOR = f"TGOV1 0.05 0.5 {VALVE_LIMIT} {{lowest}} 2.1 7 0"


def add_typical(case: Case, records: list[Record], machine_models: list[str]) -> list[int]:
    """Adds records for each generator with no machine model, and returns their indices.

    Many cases give no ratings, or 100 MVA to all, so a rating too small for the power flow is raised.
    """
    has = {
        (record.integer("bus"), record.text("id"))
        for record in records
        if record.text("model") in machine_models
    }
    bare = [index for index, name in enumerate(case.generators[["bus", "id"]].tolist()) if name not in has]
    for index in bare:
        generator = case.generators[index]
        rating_mva = np.nan_to_num(generator["mva"], nan=case.base_mva)
        generator["mva"] = max(rating_mva, abs(generator["power"]) * case.base_mva / LOADING)
        for text in (
            _MACHINE,
            _EXCITER,
            _GOVERNOR.format(lowest=-VALVE_LIMIT * (generator["power"].real < 0)),
        ):
            model, *values = text.split()
            fields = [str(generator["bus"]), model, str(generator["id"]), *values]
            records.append(Record(Path("typical data"), index + 1, fields, "bus model id"))
    return bare
