"""The local and the global models. They skip torch's hooks, which are most of a lone sample's cost."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from gridtrial.ml.splitnn.design import OUTPUTS, Design
from gridtrial.ml.splitnn.pooling import POOLS, pooled_width

State = tuple[Tensor, Tensor] | None
ONEDNN_ROWS = 512  # With fewer, setting it up costs more than it saves.
_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def _layer(values: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """oneDNN's layer is twice as fast as torch's default on AMD processors, but has no gradient."""
    large = values.numel() >= ONEDNN_ROWS * values.shape[-1]
    if large and _ONEDNN and values.is_cpu and not torch.is_grad_enabled():
        fused: Tensor = torch.ops.mkldnn._linear_pointwise(
            values, weight, bias, "relu" if relu else "none", [], ""
        )
        return fused
    values = linear(values, weight, bias)
    return values.relu_() if relu else values


def _parameter(*shape: int, bound: float, random: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=random))


class Dense(nn.Module):
    """Linear layers with ReLUs between them."""

    def __init__(self, sizes: Sequence[int], random: torch.Generator) -> None:
        super().__init__()
        self._layers = [
            (
                _parameter(size, before, bound=(3 / before) ** 0.5, random=random),
                nn.Parameter(torch.zeros(size)),
            )
            for before, size in pairwise(sizes)
        ]
        self.weights, self.biases = map(nn.ParameterList, zip(*self._layers, strict=True))

    def forward(self, values: Tensor, last_relu: bool = False) -> Tensor:
        for weight, bias in self._layers[:-1]:
            values = _layer(values, weight, bias, relu=True)
        return _layer(values, *self._layers[-1], last_relu)


class Memory(nn.Module):
    """An LSTM behind a layer that narrows the features to its size."""

    def __init__(self, features: int, size: int, random: torch.Generator) -> None:
        super().__init__()
        self.narrow = Dense([features, size], random)
        shapes = (4 * size, size), (4 * size, size), (4 * size,), (4 * size,)
        self._gates: list[Tensor] = [_parameter(*shape, bound=size**-0.5, random=random) for shape in shapes]
        self.gates, self._size = nn.ParameterList(self._gates), size

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        steps, lanes, _ = features.shape
        narrowed = self.narrow.forward(features, last_relu=True)
        hidden, cell = state or (features.new_zeros(lanes, self._size),) * 2
        if steps == 1:  # The call for sequences costs five times as much to set up.
            hidden, cell = torch.lstm_cell(narrowed[0], (hidden, cell), *self._gates)
            return hidden[None], (hidden, cell)
        # Biases, one layer, no dropout, whether to keep what gradients need, one direction, time first.
        options = True, 1, 0.0, torch.is_grad_enabled(), False, False
        outputs, hidden, cell = torch.lstm(narrowed, (hidden[None], cell[None]), self._gates, *options)
        return outputs, (hidden[0], cell[0])


class Local(nn.Module):
    """One client's model."""

    def __init__(self, features: int, design: Design, random: torch.Generator) -> None:
        super().__init__()
        self.memory = Memory(features, design.memory, random) if design.memory else None
        hidden = [design.local_width] * design.local_layers
        self.dense = Dense([design.memory or features, *hidden, OUTPUTS], random)

    def forward(self, features: Tensor, state: State, steps: slice | None = None) -> tuple[Tensor, State]:
        """Takes features by step and lane. Returns a row of activations for each of `steps` and each lane."""
        if memory := self.memory:
            features, state = memory.forward(features, state)
        return self.dense.forward((features[steps] if steps else features).flatten(0, 1)), state


class Global(nn.Module):
    """The control centre's model."""

    def __init__(self, clients: int, classes: int, design: Design, random: torch.Generator) -> None:
        super().__init__()
        self._pool = POOLS[design.pooling]
        hidden = [design.global_width] * design.global_layers
        self.dense = Dense([pooled_width(design.pooling, clients), *hidden, classes], random)

    def forward(self, activations: Tensor, arrived: Tensor) -> Tensor:
        """Takes both by client and sample. Returns each sample's logits."""
        return self.dense.forward(self._pool(activations, arrived[..., None]))


class SplitNN(nn.Module):
    def __init__(self, features: Sequence[int], classes: int, design: Design, seed: int) -> None:
        """`features` has each client's count."""
        super().__init__()
        random = torch.Generator().manual_seed(seed)
        self.clients = [Local(count, design, random) for count in features]
        self.locals = nn.ModuleList(self.clients)
        self.centre = Global(len(features), classes, design, random)

    def activations(
        self, features: Sequence[Tensor], states: Sequence[State], steps: slice | None = None
    ) -> tuple[list[Tensor], list[State]]:
        results = [
            client.forward(own, state, steps)
            for client, own, state in zip(self.clients, features, states, strict=True)
        ]
        return [sent for sent, _ in results], [state for _, state in results]
