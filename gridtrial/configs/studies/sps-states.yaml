description: 120 runs with trips and floods at varied loads, times and rates. The analytics' bundled map is fitted on them.
scenario: sps-dos
set:
  duration: 60
  devices.probe.period: 100 ms
  devices.probe.timeout: 90 ms
seed: 5001
keep: dataset
map: [events.trip.at, events.flood.at]

sample:
  count: 120
  keys:
    transmission.load_scale: {from: 0.84, to: 1.04}
    transmission.dynamics: [wscc9, wscc9-reserve]
    events.trip.at: {from: 5 s, to: 50 s}
    events.flood.at: {from: 2 s, to: 35 s}
    events.flood.lasts: {from: 15 s, to: 45 s}
    events.flood.rate: {from: 2 Mbit/s, to: 1 Gbit/s, log: true}
    events.flood.size: [500, 1500, 1500]
    # Two in five SPSs are too slow for it to matter whether their command gets through.
    devices.sps.delay: [5 ms, 5 ms, 5 ms, 1 s, 60 s]
