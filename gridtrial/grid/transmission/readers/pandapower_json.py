"""Networks saved by pandapower's `to_json`.

pandapower's own reader builds the objects that a file names. This one takes only tables of plain
values, so that a file cannot run code.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pandapower as pp
import pandas as pd

from gridtrial.core.errors import InputError

TABLES = (
    "bus", "load", "sgen", "motor", "storage", "gen", "ext_grid", "shunt", "switch", "line", "trafo",
    "trafo3w", "impedance", "ward", "xward", "trafo_characteristic_table", "shunt_characteristic_table",
)  # fmt: skip
UNSUPPORTED = ("dcline", "svc", "tcsc", "ssc", "vsc", "bus_dc", "asymmetric_load", "asymmetric_sgen")


def read_pandapower_json(path: Path, text: str) -> Any:
    net = pp.create_empty_network(add_stdtypes=False)
    try:
        saved = json.loads(text)["_object"]
        for name in TABLES + UNSUPPORTED:
            if name in saved:
                net[name] = _table(saved[name])
        net.f_hz, net.sn_mva = _scalar(saved["f_hz"]), _scalar(saved["sn_mva"])
        net.version = str(saved["version"])
        net.format_version = str(saved.get("format_version", net.version))
        pp.convert_format(net)
    except Exception as error:
        raise InputError(f"{path}: is not a network saved by pandapower's to_json ({error!r})") from None
    for name in UNSUPPORTED:
        if net[name].in_service.any():
            raise InputError(
                f"{path}: the table '{name}' is not supported: replace it with loads or generators"
            )

    names = net.bus.name.astype(str)
    numbered = names.str.fullmatch(r"\d{1,9}").all() and names.astype(int).is_unique
    net.bus["number"] = names.astype(int) if numbered else net.bus.index
    at_bus: Counter[int] = Counter()
    for kind in ("ext_grid", "gen"):
        ids = []
        for bus in net[kind].bus:
            at_bus[bus] += 1
            ids.append(str(at_bus[bus]))
        net[kind]["machine_id"] = ids
        # Machine data are per unit on the machine's rating, and pandapower's default base is no guess at it.
        rated = net[kind].reindex(columns=["sn_mva"]).sn_mva > 0
        if net.sn_mva == 1 and (net[kind].in_service & ~rated).any():
            raise InputError(f"{path}: give each row of '{kind}' an sn_mva: the base of its machine data")
    return net


def _table(saved: dict[str, Any]) -> pd.DataFrame:
    table = json.loads(saved["_object"])
    frame = pd.DataFrame(
        table["data"], index=pd.Index(table["index"], dtype="int64"), columns=table["columns"]
    )
    return frame.astype(saved.get("dtype", {}), errors="ignore")


def _scalar(saved: Any) -> float:
    return float(saved["_object"] if isinstance(saved, dict) else saved)
