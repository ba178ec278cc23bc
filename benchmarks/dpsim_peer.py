"""DPsim as a peer for the solver: the WSCC 9-bus system in its single-phase phasor domain.

It has sixth-order machines, an exciter and a governor on each, and impedance loads. Its static exciter
and type 1 governor are set up like the case's SEXS and TGOV1. A load step stirs it, and nothing is logged.
"""

import math
import time

import dpsimpy as dp
import numpy as np

from gridtrial.grid.transmission.case import Case

VOLTS = 230e3  # Everything is referred to the transmission voltage.
OFF = dp.LogLevel.off


def integrate(case: Case, duration_s: float, step_s: float, step_at_s: float, step_mw: float):
    """The wall time of the integration alone."""
    run, _ = _prepare(case, duration_s, step_s, step_at_s, step_mw)
    started = time.perf_counter()
    run.run()
    return time.perf_counter() - started


def speeds(case: Case, duration_s: float, step_s: float, step_at_s: float, step_mw: float):
    """The times of its steps, and the speeds in pu by step and machine."""
    run, machines = _prepare(case, duration_s, step_s, step_at_s, step_mw)
    attributes = [machine.attr("w_r") for machine in machines]
    steps = range(1, round(duration_s / step_s) + 1)
    rows = []
    run.start()
    for _ in steps:
        run.next()
        rows.append([attribute.get() for attribute in attributes])
    run.stop()
    return np.array(steps) * step_s, np.array(rows)


def _prepare(case, duration_s, step_s, step_at_s, step_mw):
    flow, _, _ = _build(case, dynamic=False)
    first = _simulation("flow", flow, 0.1, 0.1)
    first.set_solver(dp.Solver.NRP)
    first.set_solver_component_behaviour(dp.SolverBehaviour.Initialization)
    first.do_init_from_nodes_and_terminals(False)
    first.run()

    system, machines, nodes = _build(case, dynamic=True)
    switch = dp.sp.ph1.Switch("step", OFF)
    switch.set_parameters(1e12, VOLTS**2 / (step_mw * 1e6))
    switch.connect([dp.sp.SimNode.gnd, nodes[case.bus_rows[5]["node"]]])
    system.add(switch)
    system.init_with_powerflow(flow, dp.Domain.SP)
    run = _simulation("dynamic", system, duration_s, step_s)
    run.do_init_from_nodes_and_terminals(True)
    run.do_system_matrix_recomputation(True)  # Without it, the machines never move.
    run.add_event(dp.event.SwitchEvent(step_at_s, switch, True))
    return run, machines


def _simulation(name, system, duration_s, step_s):
    simulation = dp.Simulation(name, OFF)
    simulation.set_system(system)
    simulation.set_domain(dp.Domain.SP)
    simulation.set_time_step(step_s)
    simulation.set_final_time(duration_s)
    return simulation


def _exciter():
    settings = dp.signal.ExciterStaticParameters()
    settings.Tr, settings.Ta, settings.Tb, settings.Ka, settings.Te = 0, 1, 10, 100, 0.05
    settings.MinEfd, settings.MaxEfd = -4, 5
    return settings


def _build(case, dynamic):
    watts, omega = case.base_mva * 1e6, math.tau * case.nominal_hz
    ohms, voltages = VOLTS**2 / watts, abs(case.tables["nodes"]["voltage"])
    nodes = [dp.sp.SimNode(f"n{index}", dp.PhaseType.Single) for index in range(len(voltages))]
    parts, machines = [], []
    for index, branch in enumerate(case.branches):
        series, shunt = -ohms / branch["y_ft"], 2 * (branch["y_ff"] + branch["y_ft"]).imag / ohms
        line = dp.sp.ph1.PiLine(f"line{index}", OFF)
        line.set_parameters(max(series.real, 1e-6), series.imag / omega, max(shunt / omega, 1e-15), 1e-12)
        line.set_base_voltage(VOLTS)
        line.connect([nodes[branch["from_node"]], nodes[branch["to_node"]]])
        parts.append(line)
    for row in case.loads:
        load = dp.sp.ph1.Load(f"load{row['bus']}", OFF)
        nominal = VOLTS * (voltages[row["node"]] if dynamic else 1)
        load.set_parameters(row["power"].real * watts, row["power"].imag * watts, nominal)
        load.modify_power_flow_bus_type(dp.PowerflowBusType.PQ)
        load.connect([nodes[row["node"]]])
        parts.append(load)
    for row, p in zip(case.generators, case.tables["GENROU"], strict=True):
        name, rating = f"gen{row['bus']}", row["mva"] * 1e6
        if dynamic:
            machine = dp.sp.ph1.SynchronGenerator6bOrderVBR(name, OFF)
            names = ("H", "Xd", "Xq", "Xl", "Xd1", "Xq1", "Td1", "Tq1", "X2", "X2", "Td2", "Tq2")
            values = [p[name] for name in names]
            values[5] *= 0.999  # It divides by Xq - X'q, which is zero for generator 1.
            machine.set_operational_parameters_per_unit(rating, VOLTS, case.nominal_hz, *values)
            machine.add_exciter(dp.signal.ExciterStatic(f"{name}_exciter", OFF), _exciter())
            power = row["power"].real * watts / rating
            machine.add_governor(
                T3=0, T4=2.1, T5=7, Tc=0.5, Ts=0.1, R=0.05, Pmin=0, Pmax=0.9, OmRef=1, TmRef=power
            )
        else:
            machine = dp.sp.ph1.SynchronGenerator(name, OFF)
            kind = dp.PowerflowBusType.PV if machines else dp.PowerflowBusType.VD
            machine.set_parameters(
                rating, VOLTS, row["power"].real * watts, VOLTS * voltages[row["node"]], kind
            )
            machine.set_base_voltage(VOLTS)
        machine.connect([nodes[row["node"]]])
        machines.append(machine)
    return dp.SystemTopology(case.nominal_hz, nodes, parts + machines), machines, nodes
