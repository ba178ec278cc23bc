description: Generator 1 of the WSCC 9-bus system trips, and the SPS sheds load in time.
duration: 300
seed: 1

transmission:
  case: wscc9

network:
  hosts: [control_centre, attacker, relay_a, relay_b, relay_c,
          pmu_1, pmu_2, pmu_3, pmu_4, pmu_5, pmu_6, pmu_7, pmu_8]
  routers: [core, substation_a, substation_b, substation_c]
  links:
    centre: {between: [control_centre, core], bandwidth: 1 Gbit/s, delay: 0.1 ms}
    intruder: {between: [attacker, core], bandwidth: 10 Gbit/s, delay: 0.1 ms}
    # Each substation hangs on a T1 line.
    wan_a: {between: [core, substation_a], delay: 4 ms,
            <<: &t1 {bandwidth: 1.544 Mbit/s, jitter: 0.5 ms, loss: 0.01 %, queue: 50}}
    wan_b: {between: [core, substation_b], delay: 5 ms, <<: *t1}
    wan_c: {between: [core, substation_c], delay: 6 ms, <<: *t1}
    relay_a: {between: [relay_a, substation_a], <<: &lan {bandwidth: 100 Mbit/s, delay: 0.05 ms}}
    relay_b: {between: [relay_b, substation_b], <<: *lan}
    relay_c: {between: [relay_c, substation_c], <<: *lan}
    pmu_1: {between: [pmu_1, substation_a], <<: *lan}
    pmu_4: {between: [pmu_4, substation_a], <<: *lan}
    pmu_5: {between: [pmu_5, substation_a], <<: *lan}
    pmu_3: {between: [pmu_3, substation_b], <<: *lan}
    pmu_6: {between: [pmu_6, substation_b], <<: *lan}
    pmu_2: {between: [pmu_2, substation_c], <<: *lan}
    pmu_7: {between: [pmu_7, substation_c], <<: *lan}
    pmu_8: {between: [pmu_8, substation_c], <<: *lan}

devices:
  pmus:
    type: pmus
    to: pdc
    rate: 30
    sites:
      bus1: {host: pmu_1, bus: 1}
      bus2: {host: pmu_2, bus: 2}
      bus3: {host: pmu_3, bus: 3}
      bus4: {host: pmu_4, bus: 4, toward: 5}
      bus5: {host: pmu_5, bus: 5}
      bus6: {host: pmu_6, bus: 6}
      bus7: {host: pmu_7, bus: 7, toward: 8}
      bus8: {host: pmu_8, bus: 8}
  pdc: {type: pdc, host: control_centre, wait: 100 ms}
  sps: {type: sps, pdc: pdc, watch: bus1, relays: [relay_a, relay_b], confirm: 2, delay: 5 ms}
  # A third of the load at buses 5 and 6 is 71.7 MW, against the 71.6 MW of generator 1.
  relay_a: {type: relay, host: relay_a, bus: 5, fraction: 1/3, delay: 50 ms}
  relay_b: {type: relay, host: relay_b, bus: 6, fraction: 1/3, delay: 50 ms}
  relay_c: {type: relay, host: relay_c, bus: 8, fraction: 1/3, delay: 50 ms}
  probe: {type: probe, host: control_centre, targets: [relay_a, relay_b, relay_c]}

events:
  trip: {at: 90, do: trip_generator, bus: 1}
