description: A compromised gateway scales area 3's measured voltage by 1.1, so its battery charges when voltage is low.
extends: voltwatt-baseline

events:
  attack: {at: 80 min, lasts: 30 min, do: scale, via: gateway, area: area3, signal: measurement, factor: 1.1}
