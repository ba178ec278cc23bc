description: The SPS study on the 39-bus New England system, with typical machine data and a generated network.
duration: 60

transmission:
  case: ieee39
  typical_machines: true

layout:
  relays: [4, 8, 20]
  fraction: 0.45

devices:
  sps: {type: sps, pdc: pdc, watch: bus38, relays: [relay_4, relay_8, relay_20]}

events:
  flood: {at: 5, lasts: 30, do: flood, source: attacker, targets: [relay_4, relay_8, relay_20],
          rate: 490 Mbit/s, size: 1500}
  trip: {at: 10, do: trip_generator, bus: 38}
  firewall: {after: trip, delay: 500 ms, do: add_rule, firewall: core, rule: {action: deny, source: attacker}}
