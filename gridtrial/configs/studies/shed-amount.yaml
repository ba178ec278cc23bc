description: What share of the load at buses 5 and 6 must be shed, for a quick and for a slow SPS?
scenario: sps-baseline
set: {duration: 40, events.trip.at: 1}
grid:
  devices.sps.delay: [5 ms, 750 ms, 1.5 s]
search:
  key: devices.relay_a.fraction, devices.relay_b.fraction
  from: 0
  to: 0.4
seeds: 6
