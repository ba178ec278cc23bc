description: 240 runs of the SPS at varied loads, with attacks, benign trips and benign congestion at varied times.
scenario: sps-baseline
set:
  duration: 60
  record.detailed_labels: true
  # A file transfer from the control centre, which can fill a T1 line.
  events.transfer: {do: congestion, source: control_centre, size: 1500}
keep: dataset
map: [events.trip.at, events.attack.at]

sample:
  count: 240
  keys:
    transmission.load_scale: {from: 0.8, to: 1.04}
    events.trip:
      - null
      - {do: trip_generator, bus: 1}
      - {do: trip_generator, bus: 1}
      - {do: trip_line, buses: [4, 6]}
    events.trip.at: {from: 2 s, to: 58 s}
    events.transfer.targets: [relay_a, relay_b, relay_c]
    events.transfer.rate: {from: 0.3 Mbit/s, to: 3 Mbit/s}
    events.transfer.at: {from: 0 s, to: 55 s}
    events.transfer.lasts: {from: 3 s, to: 20 s}
    events.attack:
      - null
      - &flood {do: flood, source: attacker, targets: [relay_a, relay_b], size: 1500, rate: 490 Mbit/s}
      - {<<: *flood, rate: 20 Mbit/s, targets: relay_b, random_sources: true}
      - {<<: *flood, rate: 2 Mbit/s, size: 200}
      - {do: cut_link, link: wan_b}
      - {do: delay_packets, via: core, source: control_centre, by: 300 ms}
      - {do: drop_packets, via: substation_a, share: 0.5}
      - {do: replay_packets, via: substation_a, source: [pmu_1, pmu_4, pmu_5]}
    events.attack.at: {from: 1.5 s, to: 50 s}
    events.attack.lasts: {from: 5 s, to: 30 s}
