"""IEEEST and ST2CUT: power system stabilisers, with one input and with two."""

import math

from gridtrial.core.compiled import Row, Table, inline, part
from gridtrial.grid.transmission.models.base import Model, State, Terminal, require
from gridtrial.grid.transmission.models.blocks import clip, lag, lead_lag, second_order, washout

NONE, SPEED, POWER, ACCELERATING_POWER, VOLTAGE = 0, 1, 3, 4, 5


def _initial(mode: float, remote_bus: float, unit: Row, terminal: Terminal) -> float:
    require(
        mode in (NONE, SPEED, POWER, ACCELERATING_POWER, VOLTAGE),
        "an input of speed, power or voltage (1, 3, 4 or 5)",
    )
    require(remote_bus == 0 or mode != VOLTAGE, "its own bus's voltage: set the remote bus to 0")
    return float(unit.mechanical_power if mode == POWER else abs(terminal.voltage) if mode == VOLTAGE else 0)


@inline
def _input(mode: float, unit: Row) -> float:
    if mode == SPEED:
        return float(unit.speed - 1)
    if mode == VOLTAGE:
        return float(unit.voltage)
    if mode == POWER:
        return float(unit.air_gap_power)
    return float(unit.mechanical_power - unit.air_gap_power) if mode else 0.0


@inline
def _washout(signal: float, state: float, gain_s: float, lag_s: float) -> tuple[float, float]:
    """With no gain, it is a lag."""
    return washout(signal, state, gain_s, lag_s) if gain_s else lag(signal, state, lag_s)


@inline
def _output(p: Row, unit: Row, signal: float) -> float:
    return clip(signal, p.LSMIN, p.LSMAX) if p.lowest <= unit.voltage <= p.highest else 0.0


def _check_washout(signal: float, gain_s: float, lag_s: float) -> None:
    require(lag_s > 0 if gain_s else signal == 0, "a washout, or it would not start at zero")


def _fastest_s(a1: float, a2: float) -> float:
    return min(math.sqrt(a2), a2 / a1 if a1 else math.inf) if a2 else a1


def start_ieeest(p: Row, unit: Row, terminal: Terminal) -> list[State]:
    require(min(p.A1, p.A2, p.A3, p.A4, p.T2, p.T4, p.T6) >= 0, "no negative time constant")
    if (bool(p.A2), bool(p.A1)) > (
        bool(p.A4),
        bool(p.A3),
    ):  # The numerator goes with the filter of higher order.
        p.A1, p.A2, p.A3, p.A4 = p.A3, p.A4, p.A1, p.A2
    require(
        (p.A4 or not p.A6) and (p.A3 or p.A4 or not p.A5),
        "filters whose lags are of as high an order as their leads",
    )
    signal = _initial(p.MODE, p.BUS, unit, terminal)
    _check_washout(p.KS * signal, p.T5, p.T6)
    p.lowest, p.highest = p.VCL, p.VCU or math.inf
    return [
        State("first filter", signal, _fastest_s(p.A1, p.A2)), State("first filter's slope", 0, 0),
        State("second filter", signal, _fastest_s(p.A3, p.A4)), State("second filter's slope", 0, 0),
        State("first lead-lag", signal, p.T2), State("second lead-lag", signal, p.T4),
        State("washout", p.KS * signal, p.T6),
    ]  # fmt: skip


@part
def derive_ieeest(table: Table, units: Table, x: Table, dx: Table) -> None:
    for p in table:
        unit, i = units[p.unit], p.first
        signal, dx[i], dx[i + 1] = second_order(_input(p.MODE, unit), x[i], x[i + 1], 0.0, 0.0, p.A1, p.A2)
        signal, dx[i + 2], dx[i + 3] = second_order(signal, x[i + 2], x[i + 3], p.A5, p.A6, p.A3, p.A4)
        signal, dx[i + 4] = lead_lag(signal, x[i + 4], p.T1, p.T2)
        signal, dx[i + 5] = lead_lag(signal, x[i + 5], p.T3, p.T4)
        signal, dx[i + 6] = _washout(p.KS * signal, x[i + 6], p.T5, p.T6)
        unit.stabiliser = _output(p, unit, signal)


def start_st2cut(p: Row, unit: Row, terminal: Terminal) -> list[State]:
    require(min(p.T1, p.T2, p.T4, p.T6, p.T8, p.T10) >= 0, "no negative time constant")
    first, second = (
        p.K1 * _initial(p.MODE, p.BUS, unit, terminal),
        p.K2 * _initial(p.MODE2, p.BUS2, unit, terminal),
    )
    _check_washout(first + second, p.T3, p.T4)
    # Its cut-offs are from the initial voltage.
    p.lowest, p.highest = (
        abs(terminal.voltage) + (p.VCL or -math.inf),
        abs(terminal.voltage) + (p.VCU or math.inf),
    )
    inputs = [
        State("first input", first, p.T1),
        State("second input", second, p.T2),
        State("washout", first + second, p.T4),
    ]
    return inputs + [
        State(f"lead-lag {number}", 0, lag_s) for number, lag_s in enumerate((p.T6, p.T8, p.T10), start=1)
    ]


@part
def derive_st2cut(table: Table, units: Table, x: Table, dx: Table) -> None:
    for p in table:
        unit, i = units[p.unit], p.first
        first, dx[i] = lag(p.K1 * _input(p.MODE, unit), x[i], p.T1)
        second, dx[i + 1] = lag(p.K2 * _input(p.MODE2, unit), x[i + 1], p.T2)
        signal, dx[i + 2] = _washout(first + second, x[i + 2], p.T3, p.T4)
        signal, dx[i + 3] = lead_lag(signal, x[i + 3], p.T5, p.T6)
        signal, dx[i + 4] = lead_lag(signal, x[i + 4], p.T7, p.T8)
        signal, dx[i + 5] = lead_lag(signal, x[i + 5], p.T9, p.T10)
        unit.stabiliser = _output(p, unit, signal)


_LIMITS, _CUT_OFFS = ("LSMAX", "LSMIN", "VCU", "VCL"), ("lowest", "highest")
_IEEEST = ("MODE", "BUS", *(f"{letter}{n}" for letter in "AT" for n in range(1, 7)), "KS", *_LIMITS)
_ST2CUT = ("MODE", "BUS", "MODE2", "BUS2", "K1", "K2", *(f"T{n}" for n in range(1, 11)), *_LIMITS)
MODELS = (
    Model("IEEEST", "stabiliser", _IEEEST, _CUT_OFFS, start_ieeest, derive_ieeest),
    Model("ST2CUT", "stabiliser", _ST2CUT, _CUT_OFFS, start_st2cut, derive_st2cut),
)
