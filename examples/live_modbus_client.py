"""Reads a battery's voltage and sets its power with pymodbus.

Start it beside `gridtrial run live_modbus_client.yaml --live`.
"""

import sys
import time

from pymodbus.client import ModbusTcpClient

with ModbusTcpClient("127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 5020) as client:
    floats = client.DATATYPE.FLOAT32

    def show():
        voltage, power, _soc = client.convert_from_registers(
            client.read_input_registers(0, count=6).registers, floats
        )
        print(f"{voltage:.4f} pu, {power:.0f} kW")

    show()
    client.write_registers(0, client.convert_to_registers(300.0, floats))
    time.sleep(1.5)
    show()
