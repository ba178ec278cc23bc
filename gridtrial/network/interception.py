"""Nodes that rewrite the packets that pass them."""

from collections.abc import Callable
from typing import Any

from gridtrial.network.address import Address

# Returns a packet's data, changed or not, at the same length.
Interceptor = Callable[[Address, bytes], bytes]


def rewritten(interceptors: list[tuple[str, Interceptor]], address: Address, payload: Any) -> Any:
    """Takes a datagram's bytes or a TCP segment. The sender's own copy stays as it was."""
    data = payload if isinstance(payload, bytes) else getattr(payload, "data", b"")
    if not data:
        return payload
    for _, interceptor in interceptors:
        data = interceptor(address, data)
    return data if isinstance(payload, bytes) else payload._replace(data=data)
