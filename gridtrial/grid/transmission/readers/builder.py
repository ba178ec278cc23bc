"""Builds a pandapower net from the per-unit records that PSS/E and MATPOWER files share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandapower as pp

from gridtrial.core.errors import InputError

PQ, PV, SLACK, ISOLATED = 1, 2, 3, 4
MIN_IMPEDANCE_PU = 1e-6


class Bus(NamedTuple):
    base_kv: float
    kind: int
    voltage_pu: float
    angle_deg: float


class Generator(NamedTuple):
    bus: int
    id: str
    power_mva: complex
    voltage_pu: float
    mva: float
    impedance_pu: complex
    in_service: bool


class Branch(NamedTuple):
    """An ideal transformer of `ratio` to 1 at the from end, then an impedance. Shunts are at the buses."""

    from_bus: int
    to_bus: int
    circuit: str
    impedance_pu: complex
    from_shunt_pu: complex
    to_shunt_pu: complex
    ratio: complex = 1


@dataclass
class Records:
    base_mva: float
    nominal_hz: float
    buses: dict[int, Bus] = field(default_factory=dict)
    loads_mva: list[tuple[int, complex]] = field(default_factory=list)
    shunts_mva: list[tuple[int, complex]] = field(default_factory=list)  # G + jB, at 1 pu
    generators: list[Generator] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)


def build_net(path: Path, records: Records) -> Any:
    buses = records.buses
    net = pp.create_empty_network(sn_mva=records.base_mva, f_hz=records.nominal_hz, add_stdtypes=False)
    pp.create_buses(
        net,
        len(buses),
        vn_kv=[bus.base_kv or 1.0 for bus in buses.values()],  # Some cases give no base voltage.
        in_service=[bus.kind != ISOLATED for bus in buses.values()],
        number=list(buses),
    )
    index = {number: position for position, number in enumerate(buses)}
    for create, rows, sign in [
        (pp.create_loads, records.loads_mva, 1),
        (pp.create_shunts, records.shunts_mva, -1),
    ]:
        totals = np.zeros(len(buses), complex)  # pandapower cannot create two shunts at one bus at once.
        np.add.at(totals, [index[bus] for bus, _ in rows], [power for _, power in rows])
        if len(at := np.flatnonzero(totals)):
            create(net, at, p_mw=totals[at].real, q_mvar=sign * totals[at].imag)
    _add_branches(net, records, index)
    slack = _add_generators(net, records, index)
    if slack is None:
        raise InputError(f"{path}: has no swing bus (type 3) with a generator in service")
    # The stored voltages are usually a solution, and so the best start.
    net["start"] = {
        "init_vm_pu": [bus.voltage_pu or 1.0 for bus in buses.values()],
        "init_va_degree": [bus.angle_deg - buses[slack].angle_deg for bus in buses.values()],
    }
    return net


def _add_branches(net: Any, records: Records, index: dict[int, int]) -> None:
    """pandapower's asymmetric impedance holds any two-port exactly, taps and phase shift included."""
    if not records.branches:
        return
    start, end, circuit, impedance, from_shunt, to_shunt, ratio = map(
        np.array, zip(*records.branches, strict=True)
    )
    impedance = np.where(abs(impedance) < MIN_IMPEDANCE_PU, 1j * MIN_IMPEDANCE_PU, impedance)
    z_ft, z_tf = impedance * np.conj(ratio), impedance * ratio
    from_shunt = from_shunt + 1 / (impedance * abs(ratio) ** 2) - 1 / z_ft
    to_shunt = to_shunt + 1 / impedance - 1 / z_tf
    pp.create_impedances(
        net, [index[bus] for bus in start], [index[bus] for bus in end], sn_mva=records.base_mva,
        rft_pu=z_ft.real, xft_pu=z_ft.imag, rtf_pu=z_tf.real, xtf_pu=z_tf.imag,
        gf_pu=from_shunt.real, bf_pu=from_shunt.imag, gt_pu=to_shunt.real, bt_pu=to_shunt.imag,
        circuit=circuit.tolist(),
    )  # fmt: skip


def _add_generators(net: Any, records: Records, index: dict[int, int]) -> int | None:
    """Returns the number of the first swing bus."""
    slacks: list[int] = []
    set_points: dict[int, float] = {}
    for machine in records.generators:
        kind = records.buses[machine.bus].kind
        shared: dict[str, Any] = {
            "bus": index[machine.bus],
            "p_mw": machine.power_mva.real,
            "sn_mva": machine.mva,
            "in_service": machine.in_service,
            "machine_id": machine.id,
            "r_source_pu": machine.impedance_pu.real,
            "x_source_pu": machine.impedance_pu.imag,
        }
        if kind not in (PV, SLACK) or not machine.in_service:
            pp.create_sgen(net, q_mvar=machine.power_mva.imag, **shared)
            continue
        slack = kind == SLACK and machine.bus not in slacks
        if slack:
            slacks.append(machine.bus)
        # Reactive limits are not enforced. pandapower shares a bus's output in proportion to them.
        reach = 10 * machine.mva
        set_point = set_points.setdefault(machine.bus, machine.voltage_pu)
        pp.create_gen(net, vm_pu=set_point, slack=slack, min_q_mvar=-reach, max_q_mvar=reach, **shared)
    return slacks[0] if slacks else None
