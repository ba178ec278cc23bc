"""Fires a scenario's events: at their times, after each other, and on conditions."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count

from gridtrial.core.clock import Clock, ns
from gridtrial.core.events import Condition, Event, LastingEvent
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.grid.transmission.readings import FREQUENCY_HZ, Meter, Readings

# Takes an event, its name, and True to start it or False to stop it.
Perform = Callable[[Event, str, bool], None]


class Script:
    def __init__(
        self, events: Mapping[str, Event], clock: Clock, timeline: Timeline, perform: Perform
    ) -> None:
        self.unfired = dict(events)
        self.conditions = {
            name: event.when for name, event in events.items() if event.when and event.watches_grid
        }
        """Those on the grid that have not held yet."""
        self._listening = {
            name: event.when for name, event in events.items() if event.when and event.when.alarm
        }
        self._events, self._clock, self._timeline, self._perform = events, clock, timeline, perform
        self._followers: dict[str | None, list[str]] = {}
        for name, event in events.items():
            self._followers.setdefault(event.after, []).append(name)
            if event.at is not None:
                clock.at(ns(event.at) + ns(event.delay), partial(self._fire, name))

    def watch(
        self, readings: Readings, forecast: list[float], end_ns: int, disturbed: Callable[[], bool]
    ) -> None:
        """Looks for conditions that hold now, or come to hold before `end_ns`.

        The forecast is of the readings at `end_ns` if nothing switches. It places a crossing within
        the step, so that the step adds no latency. It is void once the grid is `disturbed`.
        """
        now_ns = self._clock.now_ns
        for name, condition in list(self.conditions.items()):
            now, later = _excess(condition, readings, readings.values), _excess(condition, readings, forecast)
            if now > 0:
                self._set_off(name)
            elif later > 0:
                crossing_ns = min(now_ns + round((end_ns - now_ns) * now / (now - later)), end_ns - 1)
                self._clock.at(crossing_ns, partial(self._set_off_unless, name, disturbed))

    def hear(self, detector: str, verdict: str) -> None:
        """Called for each verdict that raises an alarm, or keeps it up."""
        for name, condition in list(self._listening.items()):
            if condition.alarm == detector and verdict in (condition.says or [verdict]):
                del self._listening[name]
                self._set_off(name)

    def play(
        self, name: str, episodes: Iterator[tuple[float, Event | None]], length_s: float, end_ns: int
    ) -> None:
        """Fires a campaign's episodes, each after its gap, for as long as whole ones fit."""
        clock, numbers = self._clock, count(1)
        last_ns = min(_end_ns(self._events[name], clock.now_ns) or end_ns, end_ns) - ns(length_s)

        def plan() -> None:
            gap_s, event = next(episodes)
            if clock.now_ns + ns(gap_s) <= last_ns:
                clock.after(ns(gap_s), partial(begin, event, f"{name}-{next(numbers)}"))

        def begin(event: Event | None, episode: str) -> None:
            if event:
                self._perform(event, episode, True)
                clock.after(ns(length_s), partial(self._perform, event, episode, False))
            clock.after(ns(length_s), plan)

        plan()

    def _set_off_unless(self, name: str, disturbed: Callable[[], bool]) -> None:
        if not disturbed():
            self._set_off(name)

    def _set_off(self, name: str) -> None:
        self.conditions.pop(name, None)
        self._clock.after(ns(self._events[name].delay), partial(self._fire, name))

    def _fire(self, name: str) -> None:
        event, now_ns, first = self._events[name], self._clock.now_ns, self.unfired.pop(name, None)
        end_ns = _end_ns(event, now_ns)
        if end_ns is not None and end_ns <= now_ns:
            self._timeline.append(
                Entry(now_ns, name, "no_effect", f"{name} is set off when its time is already over")
            )
        else:
            self._perform(event, name, True)
            if end_ns is not None:
                self._clock.at(end_ns, partial(self._end, name))
        for follower in self._followers.get(name, []) if first else ():
            self._set_off(follower)

    def _end(self, name: str) -> None:
        event = self._events[name]
        self._perform(event, name, False)
        if event.when and event.when.repeat:
            self._listening[name] = event.when


def _end_ns(event: Event, start_ns: int) -> int | None:
    if not isinstance(event, LastingEvent):
        return None
    if event.lasts is not None:
        return start_ns + ns(event.lasts)
    return None if event.until is None else ns(event.until)


def _excess(condition: Condition, readings: Readings, values: list[float]) -> float:
    """Positive where the condition holds."""
    at = FREQUENCY_HZ if condition.bus is None else readings.place(Meter(condition.bus)).start
    above: float = values[at] - getattr(condition, condition.test)
    return above if condition.test.endswith("above") else -above
