"""The client faults that the control centre simulates while it trains resilient pooling."""

import numpy as np
import torch
from torch import Tensor

FAULTY_SHARE = 0.7
ALL_LOST_SHARE = 0.01
LOST, STUCK = 0, 1  # The third kind is taken from another sample.
KIND_SHARES = (0.87, 0.1, 0.03)


def with_faults(activations: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """In some samples, up to all but one client are lost, stuck at their highest, or from another sample.

    Returns the activations and who arrived. A faulty client gets no gradient for that sample.
    """
    clients, count, _ = activations.shape
    faulty = (
        random.integers(1, max(clients, 2), count) * (random.random(count) < FAULTY_SHARE) * (clients > 1)
    )
    hit = random.random((clients, count)).argsort(0) < faulty
    kinds = np.searchsorted(np.cumsum(KIND_SHARES), random.random(count))
    lost = (hit & (kinds == LOST)) | (random.random(count) < ALL_LOST_SHARE)
    draws = hit, kinds == STUCK, random.integers(count, size=(clients, count)), ~lost
    is_hit, stuck, others, arrived = (torch.from_numpy(each).to(activations.device) for each in draws)
    real = activations.detach()
    mixed_up = real.gather(1, others[..., None].expand_as(real))
    false = torch.where(stuck[:, None], real.amax(1, keepdim=True), mixed_up)
    return torch.where(is_hit[..., None], false, activations), arrived
