# What `circuit: ieee13` brings with it, unless the scenario gives its own.
areas:
  area1: [670, 671, 680, 692, 675]
  area2: [632, 633, 634, 645, 646]
  area3: [684, 611, 652]
bess:
  675: {bus: 675, power: 400 kW, energy: 1600 kWh}
  646: {bus: 646, power: 150 kW, energy: 600 kWh}
  611: {bus: 611, power: 150 kW, energy: 600 kWh}
