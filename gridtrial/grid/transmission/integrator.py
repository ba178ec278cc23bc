"""Steps the system through time, and watches frequency, voltages and rotor angles at every step."""

import math

from gridtrial.core.clock import NEVER_NS, SECOND_NS
from gridtrial.core.compiled import inline, kernel
from gridtrial.grid.transmission.equations import angle_at, evaluate, magnitude
from gridtrial.grid.transmission.system import System

# Why `advance` returned.
ARRIVED, NO_SOLUTION, TRIP_DUE, VERDICT_CHANGED = range(4)
# Voltage dips in every fault and after most trips. It counts as out of its band only if it stays out.
RIDE_THROUGH_NS = 2 * SECOND_NS


@inline
def runge_kutta(system: System, step_s: float) -> bool:
    """One classical fourth-order step. The last evaluation serves as the next step's first."""
    x, dx, limits = system.x, system.dx, system.limits
    start, total = system.stages[0], system.stages[1]
    for i in range(len(x)):
        start[i], total[i] = x[i], 0.0
    for stage in range(4):
        weight = 1 / 6 if stage in (0, 3) else 1 / 3
        reach_s = step_s / 2 if stage < 2 else step_s
        for i in range(len(x)):
            total[i] += weight * dx[i]
            slope = total[i] if stage == 3 else dx[i]
            x[i] = min(max(start[i] + reach_s * slope, limits[i].low), limits[i].high)
        if stage % 2 == 0:  # Time moves on by half a step. A good guess saves the network's iterations.
            for load in system.loads:
                load.voltage, load.earlier_voltage = 2 * load.voltage - load.earlier_voltage, load.voltage
        if not evaluate(system, x, dx):
            return False
    return math.isfinite(system.status[0].speed)


@inline
def watch_speeds(system: System, step_ns: int) -> None:
    """Starts and resets the protection timers. A timer starts when the limit was crossed, within the step."""
    status = system.status[0]
    status.next_trip_ns = NEVER_NS
    for index in range(len(system.units)):
        unit = system.units[index]
        beyond = max(status.trip_below_pu - unit.speed, unit.speed - status.trip_above_pu)
        if beyond <= 0 or not unit.online:
            unit.trip_at_ns = NEVER_NS
        elif unit.trip_at_ns == NEVER_NS:
            moved = abs(unit.speed - system.stages[0][angle_at(index) + 1])
            since_ns = int(step_ns * min(beyond / moved, 1.0))
            unit.trip_at_ns = max(status.time_ns - since_ns + status.trip_delay_ns, status.time_ns)
        status.next_trip_ns = min(status.next_trip_ns, unit.trip_at_ns)


@inline
def watch_islands(system: System, step_ns: int) -> None:
    """Follows each island's frequency against the band, and its machines against each other."""
    status = system.status[0]
    for island in system.islands:
        island.inertia = island.momentum = 0.0
        island.lowest_angle, island.highest_angle = math.inf, -math.inf
    for index in range(len(system.units)):
        unit = system.units[index]
        if unit.online:
            island, swing = system.islands[unit.island], system.x[angle_at(index)] - unit.initial_angle
            island.inertia += unit.inertia_s * unit.base_ratio
            island.momentum += unit.inertia_s * unit.base_ratio * unit.speed
            island.lowest_angle = min(island.lowest_angle, swing)
            island.highest_angle = max(island.highest_angle, swing)

    margin_hz = math.inf
    for island in system.islands:
        if not island.judged:
            continue
        status.lost_step |= island.highest_angle - island.lowest_angle > math.pi
        frequency_hz = status.nominal_hz * island.momentum / island.inertia
        if frequency_hz < status.nadir_hz:
            status.nadir_hz, status.nadir_ns = frequency_hz, status.time_ns
        status.peak_hz = max(status.peak_hz, frequency_hz)
        inside_hz = min(frequency_hz - status.band_low_hz, status.band_high_hz - frequency_hz)
        if inside_hz < margin_hz:
            margin_hz, status.worst_hz = inside_hz, frequency_hz
    if not status.blackout and (margin_hz >= 0) != status.in_band:
        status.in_band = not status.in_band
        status.crossed_ns = status.time_ns - int(step_ns * margin_hz / (margin_hz - status.band_margin_hz))
    status.band_margin_hz = margin_hz


@inline
def watch_voltages(system: System, step_ns: int) -> None:
    status = system.status[0]
    outside = status.faulted
    for bus in system.buses:
        if bus.judged:
            voltage = magnitude(system.voltages[bus.node])
            status.lowest_pu = min(status.lowest_pu, voltage)
            status.highest_pu = max(status.highest_pu, voltage)
            outside |= voltage < bus.low_pu or voltage > bus.high_pu
    if status.blackout:
        return
    if outside:
        status.voltage_left_ns = min(status.voltage_left_ns, status.time_ns - step_ns)
    else:
        status.voltage_left_ns = NEVER_NS
    status.voltage_out = status.time_ns - status.voltage_left_ns > RIDE_THROUGH_NS


@kernel
def advance(system: System, until_ns: int) -> int:
    """Integrates in equal steps towards `until_ns`, and returns early with anything worth telling."""
    status = system.status[0]
    if status.switched:
        status.switched = False
        if not evaluate(system, system.x, system.dx):
            return NO_SOLUTION
        for load in system.loads:
            load.earlier_voltage = load.voltage
    while status.running and status.time_ns < until_ns:
        left_ns = min(until_ns, status.next_trip_ns) - status.time_ns
        if left_ns == 0:
            return TRIP_DUE
        # The allowance keeps a nanosecond of rounding from adding a step.
        step_ns = left_ns // max(math.ceil(left_ns / status.step_ns - 1e-3), 1)
        if not runge_kutta(system, step_ns / SECOND_NS):
            return NO_SOLUTION
        status.time_ns += step_ns
        verdict = status.in_band, status.lost_step, status.voltage_out
        watch_speeds(system, step_ns)
        watch_islands(system, step_ns)
        watch_voltages(system, step_ns)
        if (status.in_band, status.lost_step, status.voltage_out) != verdict:
            return VERDICT_CHANGED
    status.time_ns = until_ns
    return ARRIVED
