"""A detector's alarm: it is raised by verdicts that agree, and sets off the events that wait for it."""

from gridtrial.devices.base import Device


class Alarm:
    def __init__(self, detector: Device, confirm: int) -> None:
        self._detector, self._confirm = detector, confirm
        self._raised: str | None = None
        self._last: str | None = None
        self._in_a_row = 0

    def hear(self, verdict: str | None) -> None:
        """None means that all is well. It takes as many verdicts to clear an alarm as to raise it."""
        detector = self._detector
        self._in_a_row, self._last = self._in_a_row + 1 if verdict == self._last else 1, verdict
        if self._in_a_row < self._confirm:
            return
        new, self._raised = verdict != self._raised, verdict
        if new and verdict is not None:
            detector.tell("alarm_raised", f"{detector.name} raises an alarm: {verdict}")
        elif new:
            detector.tell("alarm_cleared", f"{detector.name} clears its alarm")
        if new or verdict is not None:
            detector.world.alarm(detector.name, verdict, "")
