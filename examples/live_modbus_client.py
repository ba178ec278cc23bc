"""Reads a battery's voltage and sets its power with pymodbus.

Start it beside `gridtrial run live_modbus_client.yaml --live`.
"""

import sys
import time

from pymodbus.client import ModbusTcpClient

with ModbusTcpClient("127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 5020) as client:
    floats = client.DATATYPE.FLOAT32

    def read():
        voltage, power, _soc = client.convert_from_registers(
            client.read_input_registers(0, count=6).registers, floats
        )
        return voltage, power

    def show():
        voltage, power = read()
        print(f"{voltage:.4f} pu, {power:.0f} kW")

    show()
    client.write_registers(0, client.convert_to_registers(300.0, floats))
    while read()[1] < 299.5:  # The battery takes a moment to follow.
        time.sleep(0.1)
    show()
