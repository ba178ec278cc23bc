description: A compromised gateway scales area 2's measured voltage by 0.9, so its battery discharges into high voltage.
extends: voltwatt-baseline

events:
  attack: {at: 40 min, lasts: 30 min, do: scale, via: gateway, area: area2, signal: measurement, factor: 0.9}
