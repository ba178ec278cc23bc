description: How long after the trip can the firewall rule go in, and the grid still recover?
scenario: sps-firewall
# The scenario's story, without its quiet stretches.
set: {duration: 30, events.flood.at: 1, events.trip.at: 3}
grid:
  devices.sps.retry.timeout: [250 ms, 1 s]
search: {key: events.firewall.delay, from: 0 s, to: 3 s}
seeds: 10
