"""Nodes that meddle with the packets that pass them."""

from collections.abc import Callable
from typing import Any

from gridtrial.network.address import Address

# Takes a packet's payload: a datagram's bytes, a TCP segment or an echo. Returns it, changed or not, at
# the same length, or None to destroy it.
Tap = Callable[[Address, Any], Any]


def rewriting(rewrite: Callable[[Address, bytes], bytes]) -> Tap:
    """A tap that changes the data of datagrams and segments. The sender's own copy stays as it was."""

    def tap(address: Address, payload: Any) -> Any:
        if isinstance(payload, bytes):
            return rewrite(address, payload)
        return (
            payload._replace(data=rewrite(address, payload.data))
            if getattr(payload, "data", b"")
            else payload
        )

    return tap
