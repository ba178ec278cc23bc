description: A compromised gateway multiplies area 1's measured voltage by 1.1, in pulses.
extends: voltwatt-baseline

events:
  attack: {at: 40 min, lasts: 30 min, do: pulse, via: gateway, area: area1, signal: measurement,
           magnitude: 1.1, duty: 0.5, period: 100 s}
