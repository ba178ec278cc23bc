"""Split training, on the paper's schedule."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gridtrial.core.errors import GridtrialError
from gridtrial.core.seeds import stream, stream_key
from gridtrial.ml.splitnn.design import Design
from gridtrial.ml.splitnn.faults import with_faults
from gridtrial.ml.splitnn.inference import Walker, activations_of, everyone, logits_of
from gridtrial.ml.splitnn.network import SplitNN
from gridtrial.ml.splitnn.samples import NO_ROW, Samples

HALVE_AFTER, STOP_AFTER, LEAST_RATE = 3, 15, 1e-7
LANES, STEPS = 24, 60  # A batch is this many sequences, for this many rows.
LONGEST_SEQUENCE, SHORTEST_CUT = 1440, 120
STRIDE = 3  # Neighbouring rows are near copies, so only the memory reads them all.
LONE_ROWS_PER_BATCH, LEAST_BATCHES = 256, 16
MAX_GRADIENT = 1.0


@dataclass
class Schedule:
    """Halves the rate after every 3 epochs without a better validation loss, and ends after 15."""

    rate: float
    best_loss: float = math.inf
    bad_epochs: int = 0
    history: list[dict[str, float]] = field(default_factory=list)

    def improved(self, loss: float) -> bool:
        self.history.append({"learning_rate": self.rate, "validation_loss": loss})
        if loss < self.best_loss:
            self.best_loss, self.bad_epochs = loss, 0
            return True
        self.bad_epochs += 1
        if self.bad_epochs % HALVE_AFTER == 0:
            self.rate = max(self.rate / 2, min(LEAST_RATE, self.rate))
        return False

    @property
    def over(self) -> bool:
        return self.bad_epochs >= STOP_AFTER


def backward_across_cut(sent: Sequence[Tensor], loss_of: Callable[[Tensor], Tensor]) -> None:
    """The centre gets bare numbers, and each client gets back only the gradient of its own (equation 5)."""
    received = torch.stack([each.detach() for each in sent]).requires_grad_()
    torch.autograd.backward(loss_of(received))
    assert received.grad is not None
    torch.autograd.backward(sent, received.grad.unbind())


class Trainer:
    def __init__(
        self, training: Samples, validation: Samples, classes: int, design: Design, seed: int
    ) -> None:
        """Both sets hold features."""
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        sizes = [own.shape[1] for own in training.values]
        self.network = SplitNN(sizes, classes, design, stream_key(seed, "weights")).to(self._device)
        self.schedule, self._best = Schedule(design.learning_rate), dict[str, Tensor]()
        self._training, self._validation, self._classes = training, validation, classes
        self._design, self._seed, self._random = design, seed, stream(seed, "batches")
        self._parties = [list(party.parameters()) for party in (*self.network.clients, self.network.centre)]
        # Adam treats each weight on its own, so one for all does what one for each party would.
        self._adam = torch.optim.Adam(self.network.parameters(), design.learning_rate, fused=True)

    def fit(self, epochs: int, on_epoch: Callable[[Schedule], None] = lambda schedule: None) -> SplitNN:
        """Returns a copy of the network on the CPU, with its best weights. Training can then go on."""
        while len(self.schedule.history) < epochs and not self.schedule.over:
            self._adam.param_groups[0]["lr"] = self.schedule.rate
            self._epoch()
            if self.schedule.improved(self._validation_loss()):
                self._best = {name: value.clone() for name, value in self.network.state_dict().items()}
            on_epoch(self.schedule)
        if not self._best:
            raise GridtrialError("training diverged: the validation loss was never a number")
        network = deepcopy(self.network)
        network.load_state_dict(self._best)
        return network.cpu()

    def _epoch(self) -> None:
        samples, rows = self._training, len(self._training.first)
        walker, (classes, weights) = Walker(self.network, samples), self._targets(samples)
        # Small data go in smaller batches, or an epoch would be too few steps to judge it by.
        if self._design.memory:
            longest = min(LONGEST_SEQUENCE, max(rows // LANES, SHORTEST_CUT))
            lanes, stride = min(LANES, max(rows // (STEPS * LEAST_BATCHES), 1)), STRIDE
        else:
            longest, lanes, stride = 1, min(LONE_ROWS_PER_BATCH, max(rows // LEAST_BATCHES, 8)), 1
        sequences = self._random.permutation(samples.sequences(longest))
        for batch in np.array_split(sequences, -(-len(sequences) // lanes)):
            chosen = slice(self._random.integers(min(stride, batch[:, 1].max())), None, stride)
            for at, sent in walker.blocks(batch, STEPS, chosen):
                if (truth := classes[at]).numel() and truth.max() >= 0:
                    self._step(sent, truth, weights)

    def _step(self, sent: list[Tensor], truth: Tensor, weights: Tensor) -> None:
        def loss_of(received: Tensor) -> Tensor:
            logits = self.network.centre.forward(*self._as_pooled(received, self._random))
            return cross_entropy(logits, truth, weights, ignore_index=NO_ROW)

        self._adam.zero_grad()
        backward_across_cut(sent, loss_of)
        for parameters in self._parties:  # Each its own: a joint norm would cross the cut.
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT, foreach=True)
        self._adam.step()

    def _validation_loss(self) -> float:
        sent = activations_of(self.network, self._validation)
        logits = logits_of(self.network, *self._as_pooled(sent, stream(self._seed, "validation faults")))
        classes, weights = self._targets(self._validation)
        return float(cross_entropy(logits, classes[:NO_ROW], weights, ignore_index=NO_ROW))

    def _as_pooled(self, received: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        if self._design.pooling == "resilient":
            return with_faults(received, random)
        return received, everyone(received)

    def _targets(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """Each row's class, with one more for NO_ROW, and the weights that make the classes count alike."""
        counts = np.bincount(samples.classes[samples.classes >= 0], minlength=self._classes)
        classes = torch.from_numpy(np.append(samples.classes, NO_ROW)).to(self._device)
        return classes, torch.tensor(1 / np.maximum(counts, 1), dtype=torch.float32, device=self._device)
