"""PSS/E power flow data, versions 32 and 33."""

import cmath
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridtrial.core.errors import InputError
from gridtrial.grid.transmission.readers.builder import Branch, Bus, Generator, Records, build_net
from gridtrial.grid.transmission.readers.fields import Record, split_fields

VERSIONS = (32, 33)
# The sections between transformers and switched shunts. True marks those that change the flow.
MIDDLE_SECTIONS = {
    "area": False, "two-terminal DC": True, "VSC DC": True, "impedance correction": False,
    "multi-terminal DC": True, "multi-section line": False, "zone": False, "inter-area transfer": False,
    "owner": False, "FACTS": True,
}  # fmt: skip


def read_raw(path: Path, text: str) -> Any:
    return build_net(path, _Reader(path, text).read())


class _Reader:
    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines = enumerate(text.splitlines(), start=1)
        self.ended = False
        header = self.record("IC SBASE REV XFRRAT NXFRAT BASFRQ")
        if (version := header.integer("REV", 33)) not in VERSIONS:
            raise header.error(f"this is PSS/E version {version}: save the case as version 32 or 33")
        self.data = Records(header.number("SBASE", 100), header.number("BASFRQ", 60) or 60)
        if self.data.base_mva <= 0:
            raise header.error("SBASE should be positive")
        next(self.lines, None), next(self.lines, None)  # The title.

    def record(self, names: str) -> Record:
        for number, line in self.lines:
            fields, _ = split_fields(line)
            if any(fields) and not line.lstrip().startswith("@!"):
                return Record(self.path, number, fields, names)
        raise InputError(f"{self.path}: the file ends in the middle of its data")

    def section(self, names: str = "") -> Iterator[Record]:
        while not self.ended:
            record = self.record(names)
            self.ended = record.fields[0].upper() == "Q"
            if self.ended or record.fields[0] == "0":
                return
            yield record

    def bus(self, record: Record, name: str) -> int:
        number = abs(record.integer(name))  # A minus sign marks the metered end.
        if number not in self.data.buses:
            raise record.error(f"{name} is bus {number}, which the bus data do not list")
        return number

    def read(self) -> Records:
        self.read_buses()
        self.read_loads()
        self.read_shunts("I ID STATUS G B")
        self.read_generators()
        self.read_lines()
        for record in self.section("I J K CKT CW CZ CM MAG1 MAG2 NMETR NAME STAT"):
            self.read_transformer(record)
        for name, matters in MIDDLE_SECTIONS.items():
            self.skip(name, matters)
        self.read_shunts("I MODSW ADJM STATUS VSWHI VSWLO SWREM RMPCT RMIDNT B")
        for name in ("GNE", "induction machine"):
            self.skip(name, matters=True, optional=True)
        return self.data

    def skip(self, name: str, matters: bool, optional: bool = False) -> None:
        try:
            found = list(self.section())
        except InputError:
            if not optional:
                raise
            found = []
        if found and matters:
            raise found[0].error(f"{name} data are not supported: replace them with loads or generators")

    def read_buses(self) -> None:
        for record in self.section("I NAME BASKV IDE AREA ZONE OWNER VM VA"):
            if (number := record.integer("I")) in self.data.buses:
                raise record.error(f"bus {number} is listed twice")
            self.data.buses[number] = Bus(
                record.number("BASKV", 0),
                record.integer("IDE", 1),
                record.number("VM", 1),
                record.number("VA", 0),
            )

    def read_loads(self) -> None:
        for record in self.section("I ID STATUS AREA ZONE PL QL IP IQ YP YQ"):
            bus = self.bus(record, "I")
            voltage = self.data.buses[bus].voltage_pu
            # YQ is a susceptance, and so negative for an inductive load.
            varying = record.pair("IP", "IQ") * voltage + record.pair("YP", "YQ").conjugate() * voltage**2
            if record.integer("STATUS", 1):
                self.data.loads_mva.append((bus, record.pair("PL", "QL") + varying))

    def read_shunts(self, names: str) -> None:
        for record in self.section(names):
            conductance = record.number("G", 0) if "G" in record.names else 0
            if record.integer("STATUS", 1):
                self.data.shunts_mva.append(
                    (self.bus(record, "I"), complex(conductance, record.number("B", 0)))
                )

    def read_generators(self) -> None:
        seen = set()
        for record in self.section("I ID PG QG QT QB VS IREG MBASE ZR ZX RT XT GTAP STAT"):
            bus, name = self.bus(record, "I"), record.text("ID", "1")
            if (bus, name) in seen:
                raise record.error(f"generator {name} at bus {bus} is listed twice")
            seen.add((bus, name))
            if record.pair("RT", "XT"):
                raise record.error("a step-up transformer in RT and XT is not supported: make it a branch")
            # A machine that regulates another bus holds its own at the stored solution.
            remote = record.integer("IREG", 0) not in (0, bus)
            machine = Generator(
                bus,
                name,
                record.pair("PG", "QG"),
                self.data.buses[bus].voltage_pu if remote else record.number("VS", 1),
                record.number("MBASE", 0) or self.data.base_mva,
                complex(record.number("ZR", 0), record.number("ZX", 1)),
                bool(record.integer("STAT", 1)),
            )
            self.data.generators.append(machine)

    def read_lines(self) -> None:
        for record in self.section("I J CKT R X B RATEA RATEB RATEC GI BI GJ BJ ST"):
            ends = self.bus(record, "I"), self.bus(record, "J")
            impedance = complex(record.number("R", 0), record.number("X"))
            charging = 0.5j * record.number("B", 0)
            shunts = charging + record.pair("GI", "BI"), charging + record.pair("GJ", "BJ")
            if record.integer("ST", 1):
                self.data.branches.append(Branch(*ends, record.text("CKT", "1"), impedance, *shunts))

    def read_transformer(self, head: Record) -> None:
        if head.integer("K", 0):
            raise head.error("three-winding transformers are not supported: use three with a star bus")
        ends = self.bus(head, "I"), self.bus(head, "J")
        series = self.record("R X SBASE")
        first = self.record("WINDV NOMV ANG RATA RATB RATC COD CONT RMA RMI VMA VMI NTP TAB")
        second = self.record("WINDV NOMV")
        if first.integer("TAB", 0):
            raise first.error("impedance correction tables are not supported: set TAB1 to 0")
        magnetising = head.pair("MAG1", "MAG2")
        if magnetising and head.integer("CM", 1) != 1:
            raise head.error("magnetising data as losses (CM = 2) are not supported: save them per unit")
        taps = [self.tap(head, winding, bus) for winding, bus in zip((first, second), ends, strict=True)]
        ratio = cmath.rect(taps[0] / taps[1], math.radians(first.number("ANG", 0)))
        impedance = self.leakage(head, series) * taps[1] ** 2
        if head.integer("STAT", 1):
            self.data.branches.append(Branch(*ends, head.text("CKT", "1"), impedance, magnetising, 0, ratio))

    def tap(self, head: Record, winding: Record, bus: int) -> float:
        """A winding's ratio, per unit of its bus's base voltage."""
        base_kv = self.data.buses[bus].base_kv or 1
        match head.integer("CW", 1):
            case 1:
                tap = winding.number("WINDV", 1)
            case 2:
                tap = winding.number("WINDV", base_kv) / base_kv
            case _:
                tap = winding.number("WINDV", 1) * (winding.number("NOMV", 0) or base_kv) / base_kv
        if tap <= 0:
            raise winding.error("WINDV should be positive")
        return tap

    def leakage(self, head: Record, series: Record) -> complex:
        """The series impedance on the system's power base."""
        r, x = series.number("R", 0), series.number("X")
        own_mva = series.number("SBASE", 0) or self.data.base_mva
        code = head.integer("CZ", 1)
        if code == 3:  # Load loss in watts, and the impedance's magnitude.
            r /= 1e6 * own_mva
            if r > x:
                raise series.error("the load loss is more than the impedance allows")
            x = math.sqrt(x**2 - r**2)
        return complex(r, x) * (1 if code == 1 else self.data.base_mva / own_mva)
