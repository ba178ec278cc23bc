"""A SplitNN as it is usually written in PyTorch: stock modules, an ordinary loop, and torch's own threads.

It has the same layers, features, batches, pooling, simulated faults and schedule as ours.
"""

import copy

import numpy as np
import torch
from torch import nn

from gridtrial.core.seeds import stream
from gridtrial.ml.splitnn.design import OUTPUTS
from gridtrial.ml.splitnn.faults import with_faults
from gridtrial.ml.splitnn.pooling import POOLS, pooled_width
from gridtrial.ml.splitnn.training import HALVE_AFTER, LANES, LEAST_RATE, MAX_GRADIENT, STEPS, STOP_AFTER


def dense(inputs, width, layers, outputs):
    hidden = [each for n in range(layers) for each in (nn.Linear(width if n else inputs, width), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class Local(nn.Module):
    def __init__(self, features, design):
        super().__init__()
        self.narrow = nn.Sequential(nn.Linear(features, design.memory), nn.ReLU())
        self.lstm = nn.LSTM(design.memory, design.memory)
        self.dense = dense(design.memory, design.local_width, design.local_layers, OUTPUTS)

    def forward(self, features, state):
        remembered, state = self.lstm(self.narrow(features), state)
        return self.dense(remembered).flatten(0, 1), tuple(each.detach() for each in state)


class SplitNN(nn.Module):
    def __init__(self, features, classes, design):
        super().__init__()
        self.locals, self.pool = (
            nn.ModuleList(Local(count, design) for count in features),
            POOLS[design.pooling],
        )
        width = pooled_width(design.pooling, len(features))
        self.centre = dense(width, design.global_width, design.global_layers, classes)

    def activations(self, features, states):
        results = [local(own, state) for local, own, state in zip(self.locals, features, states, strict=True)]
        return torch.stack([sent for sent, _ in results]), [state for _, state in results]

    def decide(self, sent, random):
        """With `random`, clients have faults."""
        sent, arrived = (
            with_faults(sent, random) if random else (sent, torch.ones(sent.shape[:2], dtype=bool))
        )
        return self.centre(self.pool(sent, arrived[..., None]))

    def forward(self, features, states, random=None):
        sent, states = self.activations(features, states)
        return self.decide(sent, random), states


def by_step(samples):
    """Features and classes by step and run. The runs are all of one length."""
    runs = samples.first.sum()
    tables = [
        torch.from_numpy(each).unflatten(0, (runs, -1)).transpose(0, 1).contiguous()
        for each in (*samples.values, samples.classes)
    ]
    return tables[:-1], tables[-1]


def loss_of(classes):
    return nn.CrossEntropyLoss(1 / torch.bincount(classes[classes >= 0]), ignore_index=-1)


def train(training, validation, classes, design, epochs):
    """The least validation loss."""
    torch.manual_seed(1)
    (features, truth), (held_out, held_out_truth) = by_step(training), by_step(validation)
    model, random = SplitNN([own.shape[-1] for own in features], classes, design), np.random.default_rng(1)
    adam, loss, fresh = (
        torch.optim.Adam(model.parameters(), design.learning_rate),
        loss_of(truth),
        [None] * len(features),
    )
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        adam, factor=0.5, patience=HALVE_AFTER - 1, threshold=0, min_lr=LEAST_RATE
    )
    losses, best = [], None
    while len(losses) < epochs and (not losses or len(losses) - np.argmin(losses) <= STOP_AFTER):
        for runs in torch.randperm(truth.shape[1]).tensor_split(-(-truth.shape[1] // LANES)):
            states = fresh
            for at in range(0, len(truth), STEPS):
                logits, states = model([own[at : at + STEPS, runs] for own in features], states, random)
                adam.zero_grad()
                loss(logits, truth[at : at + STEPS, runs].flatten()).backward()
                nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT)
                adam.step()
        with torch.no_grad():
            # The same faults in the same rows as ours has, so that the losses compare.
            sent = model.activations(held_out, fresh)[0].unflatten(1, held_out_truth.shape).transpose(1, 2)
            logits = model.decide(sent.flatten(1, 2), stream(1, "validation faults"))
            losses.append(loss_of(held_out_truth)(logits, held_out_truth.T.flatten()).item())
        plateau.step(losses[-1])
        best = copy.deepcopy(model.state_dict()) if losses[-1] == min(losses) else best
    model.load_state_dict(best)
    return min(losses)
