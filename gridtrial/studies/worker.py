"""The program of a local cluster's worker. It leaves when its standard input closes."""

import asyncio
import gc
import os
import shutil
import sys
import threading
from typing import BinaryIO

from dask.config import set as configured
from distributed import Worker

from gridtrial.core.lifeline import take_lifeline
from gridtrial.scenarios.openings import LOOPBACK
from gridtrial.studies.cluster import LOCAL_CONFIG


def _leave_with_driver(lifeline: BinaryIO, scratch: str) -> None:
    lifeline.read()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


async def _serve(address: str, scratch: str) -> None:
    options = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    async with Worker(address, nthreads=1, memory_limit=0, local_directory=scratch, **options) as worker:
        await worker.finished()


if __name__ == "__main__":
    threading.Thread(target=_leave_with_driver, args=(take_lifeline(), sys.argv[2]), daemon=True).start()
    gc.set_threshold(100_000)  # The libraries make many objects that live to the end.
    with configured(LOCAL_CONFIG):
        asyncio.run(_serve(*sys.argv[1:]))
    os._exit(1)
