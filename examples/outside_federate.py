"""A HELICS federate of your own, which needs no gridtrial.

Start it beside `gridtrial run outside_federate.yaml`.
"""

import json
import sys

import helics as h

broker = sys.argv[1] if len(sys.argv) > 1 else "--broker_address=127.0.0.1 --brokerport=23404"
info = h.helicsCreateFederateInfo()
h.helicsFederateInfoSetCoreTypeFromString(info, "zmq_ss")
h.helicsFederateInfoSetCoreInitString(info, f"--federates=1 {broker}")
h.helicsFederateInfoSetFlagOption(info, h.HELICS_FLAG_UNINTERRUPTIBLE, True)
federate = h.helicsCreateCombinationFederate("shedder", info)
frequency = federate.register_subscription("gridtrial/frequency_hz")
endpoint = federate.register_endpoint("commands")
federate.enter_executing_mode()

shed = False
for step in range(10 * 30):
    federate.request_time(step / 30 + 0.001)  # Just after gridtrial's own turn.
    if frequency.double < 59.7 and not shed:
        shed = True
        for bus in (5, 6):
            endpoint.send_data(
                json.dumps({"do": "shed_load", "bus": bus, "fraction": 1 / 3}), "gridtrial/events"
            )
        print(f"shed at {step / 30:.2f} s, at {frequency.double:.2f} Hz")
federate.disconnect()
