"""Puts one direction of a TCP connection back in order."""

from collections.abc import Iterator

SYN = 0x02
MAX_EARLY = 64  # After so many later segments, the capture has missed the one that is due.


class Reassembler:
    def __init__(self) -> None:
        self.gaps = 0
        self._due: int | None = None
        self._early: dict[int, tuple[int, bytes]] = {}

    def feed(self, time_ns: int, sequence: int, flags: int, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yields the bytes that are new and in order, each with the time at which it was captured."""
        if flags & SYN:
            yield from self.drain()
            self._due = sequence = sequence + 1
        if not data:
            return
        self._due = sequence if self._due is None else self._due
        # Sequence numbers wrap, so ours count on from the one that is due.
        start = self._due + (sequence - self._due + 2**31) % 2**32 - 2**31
        if len(data) > len(self._early.get(start, (0, b""))[1]):
            self._early[start] = time_ns, data
        yield from self.drain(MAX_EARLY)

    def drain(self, keep: int = 0) -> Iterator[tuple[int, bytes]]:
        while self._early:
            assert self._due is not None
            if (start := min(self._early)) > self._due:
                if len(self._early) <= keep:
                    return
                self.gaps, self._due = self.gaps + 1, start
            time_ns, data = self._early.pop(start)
            if new := data[self._due - start :]:
                self._due += len(new)
                yield time_ns, new
