description: How long after the trip can the firewall rule go in, and the grid still recover?
scenario: sps-firewall
# The scenario's story, without its quiet stretches.
set: {duration: 30, events.flood.at: 1, events.trip.at: 3}
grid:
  # The SPS gives up after five attempts, so with quicker ones it gives up sooner.
  devices.sps.retry.timeout: [1 s, 250 ms]
search: {key: events.firewall.delay, from: 0 s, to: 3 s}
seeds: 10
