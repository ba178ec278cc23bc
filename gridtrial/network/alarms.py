"""The kernel's agenda: a binary heap ordered by time, then by owner."""

from gridtrial.core.compiled import inline
from gridtrial.network.fabric import Fabric


@inline
def _before(time_ns: int, owner: int, other_ns: int, other_owner: int) -> bool:
    return time_ns < other_ns or (time_ns == other_ns and owner < other_owner)


@inline
def push(fabric: Fabric, time_ns: int, owner: int) -> None:
    heap, status = fabric.alarms, fabric.status[0]
    hole = status.alarms
    status.alarms += 1
    while hole > 0:
        parent = heap[(hole - 1) >> 1]
        if not _before(time_ns, owner, parent.time_ns, parent.owner):
            break
        heap[hole].time_ns, heap[hole].owner = parent.time_ns, parent.owner
        hole = (hole - 1) >> 1
    heap[hole].time_ns, heap[hole].owner = time_ns, owner


@inline
def replace_first(fabric: Fabric, time_ns: int, owner: int) -> None:
    heap, size = fabric.alarms, fabric.status[0].alarms
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        left = heap[child]
        if child + 1 < size and _before(
            heap[child + 1].time_ns, heap[child + 1].owner, left.time_ns, left.owner
        ):
            child += 1
        if not _before(heap[child].time_ns, heap[child].owner, time_ns, owner):
            break
        heap[hole].time_ns, heap[hole].owner = heap[child].time_ns, heap[child].owner
        hole = child
    heap[hole].time_ns, heap[hole].owner = time_ns, owner


@inline
def drop_first(fabric: Fabric) -> None:
    status = fabric.status[0]
    status.alarms -= 1
    last = fabric.alarms[status.alarms]
    replace_first(fabric, last.time_ns, last.owner)
