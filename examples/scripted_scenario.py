"""Builds scenarios in code, and finds how long a fault at bus 7 may last before the machines lose step."""

import gridtrial
from gridtrial.parts import Fault, Transmission, TripLine

for cycles in (3, 6, 9, 12):
    scenario = gridtrial.Scenario(
        duration=4,
        transmission=Transmission(case="wscc9"),
        events={
            "fault": Fault(at=1, lasts=cycles / 60, bus=7),
            "clear": TripLine(after="fault", delay=cycles / 60, buses=(5, 7)),
        },
    )
    print(f"{cycles} cycles: {gridtrial.run(scenario).outcome}")
