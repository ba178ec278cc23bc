"""Pooling layers. Each takes activations by client, sample and output, with a mask of those that arrived."""

from collections.abc import Callable

import torch
from torch import Tensor

from gridtrial.ml.splitnn.design import OUTPUTS

DISTANCE_GAIN = (
    3  # Honest clients lie close together, so their distances would start out too small to learn from.
)


def _sum(values: Tensor, arrived: Tensor) -> Tensor:
    return torch.where(arrived, values, 0).sum(0)


def _average(values: Tensor, arrived: Tensor) -> Tensor:
    return _sum(values, arrived) / arrived.sum(0).clamp(min=1)


def _maximum(values: Tensor, arrived: Tensor) -> Tensor:
    return torch.where(arrived.any(0), torch.where(arrived, values, -torch.inf).amax(0), 0)


def _product(values: Tensor, arrived: Tensor) -> Tensor:
    return torch.where(arrived, values, 1).prod(0) * arrived.any(0)


def _concatenation(values: Tensor, arrived: Tensor) -> Tensor:
    return torch.cat(torch.where(arrived, values, 0).unbind(), 1)


def _resilient(values: Tensor, arrived: Tensor) -> Tensor:
    """Each client in its own place, how far it is from the others, the order statistics, and who is there.

    The values are bounded first, so that no client can outshout the others.
    """
    bounded, present = torch.where(arrived, values.tanh(), 0), arrived.to(values.dtype)
    mean = bounded.sum(0) / present.sum(0).clamp(min=1)
    filled = torch.lerp(
        mean, bounded, present
    )  # The mean is never an extreme, and is no distance from itself.
    distances = DISTANCE_GAIN * (filled - mean).abs()
    return torch.cat(
        [*bounded.unbind(), *distances.unbind(), filled.amin(0), filled.amax(0), *present.unbind()], 1
    )


POOLS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "resilient": _resilient,
    "avg": _average,
    "max": _maximum,
    "sum": _sum,
    "product": _product,
    "concat": _concatenation,
}


def pooled_width(pooling: str, clients: int) -> int:
    nobody = torch.zeros(clients, 1, 1, dtype=torch.bool)
    return POOLS[pooling](torch.zeros(clients, 1, OUTPUTS), nobody).shape[1]
