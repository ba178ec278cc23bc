"""Raises an alarm when round trips are slow or lost. custom_detector.yaml puts the firewall rule in on it."""

from gridtrial.plugins import Detector, Seconds


class SlowRelays(Detector):
    limit: Seconds = 0.05

    def judge(self, sample):
        slow = any(value > 1000 * self.limit for name, value in sample.items() if name.endswith("_rtt_ms"))
        lost = sum(value for name, value in sample.items() if name.startswith("timeout_"))
        return "congested" if slow or lost > 1 else None
