"""An SPS that goes by the frequency, and not by one generator's current. custom_sps.yaml uses it."""

import math

from gridtrial.plugins import Controller, Hertz


class FrequencySps(Controller):
    relays: list[str]
    below: Hertz = 59.8
    angle: str = "phys_bus8_va_ang_deg"

    def start(self, host):
        self.last, self.frames_low = None, 0
        for relay in self.relays:
            host.connect(relay)

    def on_sample(self, host, sample):
        last, self.last = self.last, sample
        if last is None or math.isnan(turn := sample[self.angle] - last[self.angle]):
            return
        frequency = 60 + math.remainder(turn, 360) / 360 / (sample["time_s"] - last["time_s"])
        self.frames_low = self.frames_low + 1 if frequency < self.below else 0
        if self.frames_low == 3:
            host.note(f"the frequency is {frequency:.2f} Hz")
            for relay in self.relays:
                host.shed(relay)
