"""Runs a SplitNN over many rows, in blocks that stay in the processor's cache."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gridtrial.ml.parallel import spread
from gridtrial.ml.splitnn.design import OUTPUTS
from gridtrial.ml.splitnn.network import SplitNN, State
from gridtrial.ml.splitnn.samples import NO_ROW, Samples, walk
from gridtrial.ml.splitnn.scaling import Array

BLOCK_ROWS = 4096


class Walker:
    """Feeds sequences to the local models a block at a time, and carries their memory across."""

    def __init__(self, network: SplitNN, samples: Samples) -> None:
        self._network, self._device = network, next(network.parameters()).device
        self._features = [torch.from_numpy(own).to(self._device) for own in samples.values]

    def blocks(
        self, sequences: Array, steps: int, chosen: slice | None = None
    ) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Yields the rows of each block's `chosen` steps, and each client's activations for them."""
        states: list[State] = [None] * len(self._features)
        for block in walk(sequences, steps):
            rows, lanes = torch.from_numpy(block).to(self._device), block.shape[1]
            readable = rows.flatten().clamp(min=0)
            features = [own.index_select(0, readable).view(*block.shape, -1) for own in self._features]
            # Gradients stop at the block's start.
            states = [state and (state[0][:lanes].detach(), state[1][:lanes].detach()) for state in states]
            sent, states = self._network.activations(features, states, chosen)
            yield rows[chosen or slice(None)].flatten(), sent


def activations_of(network: SplitNN, samples: Samples) -> Tensor:
    """By client, row and output."""
    sequences, walker, rows = samples.sequences(), Walker(network, samples), len(samples.first)
    # One row more takes what the lanes give past their ends.
    result = next(network.parameters()).new_empty(len(samples.values), rows - NO_ROW, OUTPUTS)

    @torch.no_grad()
    def fill(lanes: Array) -> None:
        for at, sent in walker.blocks(lanes, BLOCK_ROWS // len(lanes)):
            result[:, at] = torch.stack(sent)

    parts = max(
        -(-len(sequences) // BLOCK_ROWS), min(torch.get_num_threads(), rows // BLOCK_ROWS, len(sequences))
    )
    spread(fill, np.array_split(sequences, parts))
    return result[:, :NO_ROW]


def logits_of(network: SplitNN, activations: Tensor, arrived: Tensor) -> Tensor:
    @torch.no_grad()
    def block(both: tuple[Tensor, Tensor]) -> Tensor:
        return network.centre.forward(*both)

    # As many blocks for each thread, so that none is left waiting.
    least = math.ceil(arrived.shape[1] / BLOCK_ROWS)
    threads = min(torch.get_num_threads(), least)
    count = threads * math.ceil(least / threads)
    blocks = zip(activations.tensor_split(count, 1), arrived.tensor_split(count, 1), strict=True)
    return torch.cat(spread(block, list(blocks)))


def everyone(activations: Tensor) -> Tensor:
    return activations.new_ones(activations.shape[:2], dtype=torch.bool)
