description: Four hours of attacks and benign events on a feeder that leans on large batteries. SplitNNs are trained on it.
extends: voltwatt-baseline
duration: 4 h

feeder:
  # Held low, so that the batteries discharge. Scaling a set point near zero would do nothing to detect.
  regulator_volts: {reg1: 119, reg2: 115.5, reg3: 119}
  # Large enough that what one battery does shows in the other areas' voltages.
  bess:
    675: {power: 1000 kW, energy: 4000 kWh, soc: 0.95}
    646: {power: 750 kW, energy: 3000 kWh, soc: 0.95}
    611: {power: 400 kW, energy: 1600 kWh, soc: 0.95}

events:
  campaign: {at: 60 s, do: campaign, via: gateway, episode: 300 s, gap: [100 s, 400 s], attack_share: 0.75}
