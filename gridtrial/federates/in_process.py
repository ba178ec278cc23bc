"""A federation inside this process, on one shared core."""

import os
import threading
from pathlib import Path
from uuid import uuid4

from gridtrial.federates.base import Steps, build_federate, roles
from gridtrial.federates.bindings import Broker, Core, abandon
from gridtrial.federates.lockstep import Member, Progress, describe
from gridtrial.federates.sentinel import Sentinel
from gridtrial.federates.stall import CpuMeter, post_sentinel
from gridtrial.scenarios.loading import Checked


class InProcess:
    def __init__(self, checked: Checked, folder: Path) -> None:
        self.changed = threading.Event()
        self._checked, self._folder = checked, folder
        self._roles = roles(checked.scenario)
        self._progress = {role.name: Progress(role.name) for role in self._roles}
        self._members: list[Member] = []
        self._parts: list[Core | Broker] = []
        self._sentinel: Sentinel | None = None
        self._meter = CpuMeter(os.getpid())
        self._other_threads = {thread.native_id for thread in threading.enumerate()}

    def start(self) -> None:
        federates = []
        for role in self._roles:
            try:
                federates.append(build_federate(role.name, self._checked, self._folder))
            except Exception as error:
                self._progress[role.name].failure = describe(error)
                return
        name, size = f"gridtrial-{uuid4().hex}", f"--federates={len(federates)}"
        self._parts.append(Broker("inproc", name, size))
        self._parts.append(core := Core("inproc", f"{name}-core", f"{size} --broker={name}"))
        for role, federate in zip(self._roles, federates, strict=True):
            member = Member(role, federate, Steps(self._checked.scenario), core, self.changed)
            self._members.append(member)
        self._sentinel = post_sentinel(self._checked)
        for member in self._members:
            member.start()

    def poll(self) -> list[Progress]:
        return [member.poll() for member in self._members] or list(self._progress.values())

    def read_cpu_s(self) -> float:
        return self._meter.read(self._other_threads)

    def close(self) -> None:
        for member in self._members:
            member.stop()
        closed = [member.close() for member in self._members]
        if self._sentinel:
            self._sentinel.close()
        if not all(closed):
            return abandon(self)
        # HELICS often sleeps for 40 ms here, which is a fifth of a study's run. Python waits for it at exit.
        threading.Thread(target=self._free, daemon=False).start()

    def _free(self) -> None:
        for part in reversed(self._parts):
            part.close()
        for member in self._members:
            member.free()
