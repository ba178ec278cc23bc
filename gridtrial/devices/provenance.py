"""Traces the values that volt-watt control holds back to the attacks on its packets, for the labels."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable

from gridtrial.core.clock import NEVER_NS, Clock, Ticks
from gridtrial.core.marks import ACTS, CHANGES, LINGERS, Mark, Marks, Span
from gridtrial.network.tracing import Harm, Tracer

FORGOTTEN = 0.02  # The share of a wrong set point that no longer counts as an after-effect.


class Provenance:
    """A rewritten value shows in every row from its arrival until the next value replaces it."""

    def __init__(self, clock: Clock, marks: Marks) -> None:
        self.pending = False
        """Whether `replace` has anything to do."""
        self._clock = clock
        self._marks = marks
        self._arriving: list[Harm] = []
        self._arrived_ns = -1
        self._showing: list[Span] = []

    def hear(self, harms: tuple[Harm, ...], arrived_ns: int | None) -> None:
        if arrived_ns == self._clock.now_ns:
            self._arriving = [harm for harm in harms if harm.altered or rewrites(harm)]
            self._arrived_ns = arrived_ns
            self.pending = True

    def replace(self, shows_ns: int, recorded: bool = True) -> None:
        """A new value is held, and shows in the rows from this time on if it is `recorded` at all."""
        for span in self._showing:
            span.end_ns = shows_ns
        self._showing = [
            self._marks.show(
                harm.mark, shows_ns, NEVER_NS, ACTS | CHANGES if harm.altered and recorded else ACTS
            )
            for harm in self._take_arriving()
        ]
        self.pending = bool(self._showing)

    def ignore(self, shows_ns: int) -> None:
        """The value that has just arrived is not used."""
        for harm in self._take_arriving():
            self._marks.show(harm.mark, shows_ns, shows_ns + 1, ACTS)

    def _take_arriving(self) -> list[Harm]:
        arriving, self._arriving = self._arriving, []
        return arriving if self._arrived_ns == self._clock.now_ns else []


def rewrites(harm: Harm) -> bool:
    """Whether it is an integrity attack's, which acts only where its signal shows."""
    return harm.mark.signal != "none"


class LoopTrace:
    """Follows a controller's packets to and from one inverter, for its silences and its after-effects."""

    def __init__(self, marks: Marks, tracer: Tracer, polls: Ticks, gain: float) -> None:
        self.read_ns = [0]
        """When each reading came."""
        self.done_ns = [0]
        """When each exchange ended, with the reply to its set point."""
        self._marks = marks
        self._tracer = tracer
        self._polls = polls
        # Each step keeps 1 - gain of the last set point. The voltage answers to it a step later.
        steps = 1 + (math.ceil(math.log(FORGOTTEN, 1 - gain)) if gain < 1 else 0)
        self._memory_ns = polls.time_ns(steps)
        self._hindered_ns: dict[Mark, list[int]] = {}  # When the packets that each held up were sent.

    def hear(self, harms: tuple[Harm, ...], arrived_ns: int | None) -> None:
        for harm in harms:
            if not rewrites(harm):
                self._tracer.show_when_handled(harm)
            if harm.altered and arrived_ns is not None:
                self._marks.show(
                    harm.mark, arrived_ns, arrived_ns + self._memory_ns + self._polls.time_ns(1), LINGERS
                )
            # A replayed segment is out of sequence, and as good as lost.
            if harm.destroyed or harm.delay_ns or (harm.altered and not rewrites(harm)):
                self._hindered_ns.setdefault(harm.mark, []).append(harm.sent_ns)

    def explain(self, times_ns: list[int], silent: Callable[[int], bool]) -> None:
        """Blames the rows in which the loop is overdue, or `silent` with no value at all."""
        if self._hindered_ns:
            for sent_ns in self._hindered_ns.values():
                sent_ns.sort()
            for time_ns in times_ns:
                polled_ns = self._polls.time_ns(self._polls.count_before(time_ns) - 1)
                if silent(time_ns) or _latest(self.done_ns, time_ns) < polled_ns:
                    self._blame(time_ns)
        for past_ns in (self.read_ns, self.done_ns):
            del past_ns[: bisect_right(past_ns, times_ns[-1]) - 1]
        for mark, sent_ns in list(self._hindered_ns.items()):
            # Of the packets before the next row, the last alone says whether it hindered the loop.
            del sent_ns[: max(bisect_left(sent_ns, times_ns[-1]) - 1, 0)]
            if sent_ns[-1] < self.read_ns[0]:
                del self._hindered_ns[mark]

    def _blame(self, time_ns: int) -> None:
        since_ns = _latest(self.read_ns, time_ns)
        for mark, sent_ns in self._hindered_ns.items():
            if bisect_left(sent_ns, since_ns) < bisect_left(sent_ns, time_ns):
                self._marks.show(mark, time_ns, time_ns + 1, ACTS | CHANGES)
                self._marks.show(mark, time_ns, time_ns + self._memory_ns + 1, LINGERS)


def _latest(times_ns: list[int], until_ns: int) -> int:
    return times_ns[bisect_right(times_ns, until_ns) - 1]
