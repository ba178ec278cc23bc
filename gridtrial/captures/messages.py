"""DNP3 and Modbus messages, as the rows of one table."""

import ipaddress
import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa

from gridtrial.protocols import dnp3, dnp3_link, modbus
from gridtrial.protocols.framing import FrameError

_WHOLE, _TEXT = pa.int64(), pa.string()
SCHEMA = pa.schema(
    [
        ("timestamp", pa.timestamp("ns")), ("source", _TEXT), ("destination", _TEXT), ("source_port", _WHOLE),
        ("destination_port", _WHOLE), ("protocol", _TEXT), ("is_request", pa.bool_()), ("unit", _WHOLE),
        ("sequence", _WHOLE), ("function", _WHOLE), ("group", _WHOLE), ("variation", _WHOLE),
        ("first", _WHOLE), ("count", _WHOLE), ("status", _WHOLE), ("values", pa.list_(_WHOLE)),
        ("data", pa.binary()),
    ]
)  # fmt: skip
WRITE_COIL, WRITE_ONE, WRITE_COILS = 5, 6, 15


@lru_cache(maxsize=10_000)
def ends_of(key: bytes) -> tuple[str, str, int, int]:
    half = len(key) // 2 - 2
    source, destination = (str(ipaddress.ip_address(key[at : at + half])) for at in (0, half))
    return source, destination, int.from_bytes(key[-4:-2]), int.from_bytes(key[-2:])


def dnp3_row(fragment: dnp3_link.Fragment) -> tuple[Any, ...]:
    """The group and variation are those of its first object. Of controls, `values` has the codes."""
    message = dnp3.decode(fragment.data)
    is_request, objects = message.function < dnp3.Function.RESPONSE, message.objects
    first = count = codes = None
    with suppress(FrameError):
        controls = dnp3.decode_controls(objects)
        first, count, codes = (
            controls[0].point if controls else None,
            len(controls),
            [each.code for each in controls],
        )
    unit, status = (fragment.destination, None) if is_request else (fragment.source, message.indications)
    kind = tuple(objects[:2]) if len(objects) > 1 else (None, None)
    return (
        "dnp3",
        is_request,
        unit,
        message.sequence,
        message.function,
        *kind,
        first,
        count,
        status,
        codes,
        objects,
    )


def modbus_row(message: modbus.Message, is_request: bool) -> tuple[Any, ...]:
    function, body = message.function & ~modbus.FAILED, message.body
    first = count = status = None
    registers = b""
    if message.function & modbus.FAILED:
        status = body[0] if body else None
    elif function in (WRITE_COIL, WRITE_ONE):
        first, count, registers = modbus.unpack_range(body)[0], 1, body[2:4]
    elif function in (WRITE_COILS, modbus.WRITE_MANY) or (is_request and 1 <= function <= modbus.READ_INPUT):
        first, count = modbus.unpack_range(body)
        registers = body[modbus.WRITE_REQUEST_DATA :] if function == modbus.WRITE_MANY else b""
    elif function in (modbus.READ_HOLDING, modbus.READ_INPUT):
        registers = body[modbus.READ_REPLY_DATA :]
        count = len(registers) // 2
    values = list(struct.unpack_from(f">{len(registers) // 2}H", registers)) or None
    return (
        "modbus",
        is_request,
        message.unit,
        message.transaction,
        function,
        None,
        None,
        first,
        count,
        status,
        values,
        body,
    )
