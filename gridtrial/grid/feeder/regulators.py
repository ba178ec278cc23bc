"""The feeder's regulators and capacitors: holding taps, and reading their positions."""

from gridtrial.core.errors import SimulationError
from gridtrial.grid.feeder.engine import Engine


class Regulators:
    def __init__(
        self, engine: Engine, names: list[str], fixed_taps: dict[str, int], volts: dict[str, float]
    ) -> None:
        self.moved = False
        """Set when a tap is moved by hand."""
        self.columns = [f"tap_{name}" for name in names] + [
            f"capacitor_{bank.Name()}" for bank in engine.Capacitors
        ]
        self._engine, self._controls = engine, engine.RegControls
        self._holds: dict[str, tuple[str, int]] = {}  # The regulator, and how far it was moved.
        self._reach = {}  # The taps that each may move at a time. Zero holds it.
        for name in names:
            self._controls.Name(name)
            if name in volts:
                self._controls.ForwardVreg(volts[name])
            if name in fixed_taps:
                self._controls.MaxTapChange(0)
                if self._move_to(fixed_taps[name]) != fixed_taps[name]:
                    raise SimulationError(f"feeder.taps.{name}: its taps end at {self._controls.TapNumber()}")
            self._reach[name] = self._controls.MaxTapChange()

    def positions(self) -> list[int]:
        """Each tap, then each capacitor's steps that are in."""
        taps = [control.TapNumber() for control in self._controls]
        return taps + [int(sum(bank.States())) for bank in self._engine.Capacitors]

    def hold(self, source: str, name: str, steps: int) -> int:
        """Returns the new tap."""
        self._controls.Name(name)
        self._controls.MaxTapChange(0)
        before = self._controls.TapNumber()
        after = self._move_to(before + steps)
        self._holds[source] = name, after - before
        return after

    def release(self, source: str) -> None:
        name, steps = self._holds.pop(source)
        self._controls.Name(name)
        self._move_to(self._controls.TapNumber() - steps)
        if all(other != name for other, _ in self._holds.values()):
            self._controls.MaxTapChange(self._reach[name])

    def _move_to(self, tap: int) -> int:
        self.moved = True
        self._controls.TapNumber(tap)  # OpenDSS stops at the last tap.
        return int(self._controls.TapNumber())
