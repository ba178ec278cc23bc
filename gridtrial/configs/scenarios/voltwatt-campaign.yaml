description: Three days of pulse, ramp and scale attacks among load steps, clouds and tap changes, with synthetic profiles.
extends: voltwatt-baseline
duration: 3 d

feeder:
  start: 2024-07-01 00:00
  pv:
    680: {bus: 680, power: 600 kW, profile: synthetic}

devices:
  # On the plain curve the batteries are full within hours, and an attack on a full one does little.
  controller: {charge_balancing: 0.1 pu}

events:
  campaign: {at: 10 min, do: campaign, via: gateway, episode: 200 s, gap: [100 s, 300 s], attack_share: 0.5}
