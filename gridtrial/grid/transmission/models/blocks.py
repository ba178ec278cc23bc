"""Transfer function blocks. Each returns its output and the derivative of its state."""

from gridtrial.core.compiled import inline


@inline
def limited_lag(signal: float, state: float, lag_s: float, low: float, high: float) -> tuple[float, float]:
    """1 / (1 + s lag), with non-windup limits. Give the state the same limits."""
    if lag_s == 0:
        return min(max(signal, low), high), 0.0
    held = (state >= high and signal > state) or (state <= low and signal < state)
    return state, 0.0 if held else (signal - state) / lag_s


@inline
def lead_lag(signal: float, state: float, lead_s: float, lag_s: float) -> tuple[float, float]:
    """(1 + s lead) / (1 + s lag)."""
    if lag_s == 0:
        return signal, 0.0
    rate = (signal - state) / lag_s
    return state + lead_s * rate, rate
