"""The parts of a stored model, each on its own and a sample at a time, as the federates run them."""

from collections.abc import Callable

import numpy as np
import torch

from gridtrial.ml.splitnn.design import OUTPUTS
from gridtrial.ml.splitnn.model import Model
from gridtrial.ml.splitnn.network import Global, Local, State
from gridtrial.ml.splitnn.scaling import Array, Scaler

_FIRST = np.array([True, False])


class _Client:
    """From a row of readings to its activations."""

    def __init__(self, scaler: Scaler, local: Local) -> None:
        self._scaler, self._local = scaler, local
        self._last: Array | None = None
        self._state: State = None

    @torch.inference_mode()
    def __call__(self, request: bytes) -> bytes:
        row = np.frombuffer(request)
        before = self._last if self._last is not None and self._local.memory else row
        rows, self._last = np.stack([before, row]), row
        features = torch.from_numpy(self._scaler.features(rows, _FIRST)[None, 1:])
        sent, self._state = self._local.forward(features, self._state)
        return sent.numpy().tobytes()


class _Centre:
    """From each client's activations, NaN for one that is missing, to the classes' probabilities."""

    def __init__(self, centre: Global) -> None:
        self._centre = centre

    @torch.inference_mode()
    def __call__(self, request: bytes) -> bytes:
        received = torch.frombuffer(bytearray(request), dtype=torch.float32).view(-1, 1, OUTPUTS)
        return self._centre.forward(received, ~received[..., 0].isnan()).softmax(1).numpy().tobytes()


def start_party(path: str, client: str | None) -> Callable[[bytes], bytes]:
    """This client's part of the model, or the centre's."""
    model = Model.open(path)
    if client is None:
        return _Centre(model.network.centre)
    number = list(model.card.clients).index(client)
    return _Client(model.scalers[number], model.network.clients[number])
