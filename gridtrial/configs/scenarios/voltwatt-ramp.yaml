description: A compromised gateway ramps area 2's set point upwards, away from what the controller asks.
extends: voltwatt-baseline

events:
  attack: {at: 40 min, lasts: 30 min, do: ramp, via: gateway, area: area2, signal: control,
           ramp: 0.5, direction: 1, per: 10 min}
