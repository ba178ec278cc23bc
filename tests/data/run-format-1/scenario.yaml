description: The same flood, but a firewall rule goes in after the trip, and a retry gets through in time.
duration: 1.0
seed: 1
stall_timeout: 5.0
transmission:
  case: inputs/case.raw
  loads:
    p: {power: 0.0, current: 1.0, impedance: 0.0}
    q: {power: 0.0, current: 0.0, impedance: 1.0}
  protection: {enabled: true, delay: 0.1}
  step: 0.008333333333333333
  dynamics: inputs/dynamics.dyr
network:
  hosts: [control_centre, attacker, relay_a, relay_b, relay_c, pmu_1, pmu_2, pmu_3, pmu_4, pmu_5, pmu_6, pmu_7,
    pmu_8]
  routers: [core, substation_a, substation_b, substation_c]
  links:
    centre:
      between: [control_centre, core]
      bandwidth: 1000000000.0
      delay: 0.0001
      jitter: 0.0
      loss: 0.0
      queue: 100
    intruder:
      between: [attacker, core]
      bandwidth: 10000000000.0
      delay: 0.0001
      jitter: 0.0
      loss: 0.0
      queue: 100
    wan_a:
      between: [core, substation_a]
      bandwidth: 1544000.0
      delay: 0.004
      jitter: 0.0005
      loss: 0.0001
      queue: 50
    wan_b:
      between: [core, substation_b]
      bandwidth: 1544000.0
      delay: 0.005
      jitter: 0.0005
      loss: 0.0001
      queue: 50
    wan_c:
      between: [core, substation_c]
      bandwidth: 1544000.0
      delay: 0.006
      jitter: 0.0005
      loss: 0.0001
      queue: 50
    relay_a:
      between: [relay_a, substation_a]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    relay_b:
      between: [relay_b, substation_b]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    relay_c:
      between: [relay_c, substation_c]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_1:
      between: [pmu_1, substation_a]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_4:
      between: [pmu_4, substation_a]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_5:
      between: [pmu_5, substation_a]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_3:
      between: [pmu_3, substation_b]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_6:
      between: [pmu_6, substation_b]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_2:
      between: [pmu_2, substation_c]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_7:
      between: [pmu_7, substation_c]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
    pmu_8:
      between: [pmu_8, substation_c]
      bandwidth: 100000000.0
      delay: 5e-05
      jitter: 0.0
      loss: 0.0
      queue: 100
  firewalls: {}
  tcp: {initial_rto: 1.0, min_rto: 0.2, max_rto: 60.0, retries: 8}
devices:
  pmus:
    type: pmus
    sites:
      bus1: {host: pmu_1, bus: 1}
      bus2: {host: pmu_2, bus: 2}
      bus3: {host: pmu_3, bus: 3}
      bus4: {host: pmu_4, bus: 4, toward: 5}
      bus5: {host: pmu_5, bus: 5}
      bus6: {host: pmu_6, bus: 6}
      bus7: {host: pmu_7, bus: 7, toward: 8}
      bus8: {host: pmu_8, bus: 8}
    to: pdc
    rate: 30
    noise: {magnitude: 0.001, angle: 0.05, frequency: 0.001}
  pdc: {type: pdc, host: control_centre, port: 4713, wait: 0.1}
  sps:
    type: sps
    pdc: pdc
    watch: bus1
    relays: [relay_a, relay_b]
    armed_above: 10.0
    tripped_below: 1.0
    confirm: 2
    delay: 0.005
    retry: {timeout: 1.0, attempts: 5}
  relay_a: {type: relay, host: relay_a, bus: 5, fraction: 0.3333333333333333, delay: 0.05, port: 20000, address: 10}
  relay_b: {type: relay, host: relay_b, bus: 6, fraction: 0.3333333333333333, delay: 0.05, port: 20000, address: 10}
  relay_c: {type: relay, host: relay_c, bus: 8, fraction: 0.3333333333333333, delay: 0.05, port: 20000, address: 10}
  probe:
    type: probe
    host: control_centre
    targets: [relay_a, relay_b, relay_c]
    period: 1.0
    timeout: 0.9
events:
  trip: {at: 0.1, delay: 0.0, do: trip_generator, bus: 1}
  flood:
    rate: 490 Mbit/s
    size: 1500
    port: 20000
    arrivals: poisson
    targets: [relay_a, relay_b]
    at: 0.0
    delay: 0.0
    lasts: 120.0
    do: flood
    source: attacker
  firewall:
    after: trip
    delay: 0.5
    do: add_rule
    firewall: core
    rule:
      action: deny
      source: [attacker]
      burst: 10
    position: 1
record: {rate: 3.0}
