description: A compromised gateway multiplies area 1's measured voltage by 1.1, in pulses.
duration: 30.0
seed: 1
stall_timeout: 5.0
feeder:
  circuit: inputs/circuit.dss
  start: 2024-07-01T17:00:00
  load_profile: {file: synthetic}
  load_scale: 1.0
  controls: true
  taps: {}
  band: [0.95, 1.05]
  areas:
    area1: [670, 671, 680, 692, 675]
    area2: [632, 633, 634, 645, 646]
    area3: [684, 611, 652]
  bess:
    675: {bus: 675, power: 400.0, energy: 1600.0, efficiency: 0.95, ramp_time: 1.0, soc: 0.5, min_soc: 0.1, max_soc: 1.0}
    646: {bus: 646, power: 150.0, energy: 600.0, efficiency: 0.95, ramp_time: 1.0, soc: 0.5, min_soc: 0.1, max_soc: 1.0}
    611: {bus: 611, power: 150.0, energy: 600.0, efficiency: 0.95, ramp_time: 1.0, soc: 0.5, min_soc: 0.1, max_soc: 1.0}
  pv: {}
network:
  hosts: [control_centre, attacker, site_675, site_646, site_611]
  routers: [core, gateway]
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
      bandwidth: 1000000000.0
      delay: 0.0001
      jitter: 0.0
      loss: 0.0
      queue: 100
    wan:
      between: [core, gateway]
      bandwidth: 10000000.0
      delay: 0.005
      jitter: 0.0005
      loss: 0.0
      queue: 100
    site_675:
      between: [gateway, site_675]
      bandwidth: 1000000.0
      delay: 0.003
      jitter: 0.001
      loss: 0.0
      queue: 100
    site_646:
      between: [gateway, site_646]
      bandwidth: 1000000.0
      delay: 0.003
      jitter: 0.001
      loss: 0.0
      queue: 100
    site_611:
      between: [gateway, site_611]
      bandwidth: 1000000.0
      delay: 0.003
      jitter: 0.001
      loss: 0.0
      queue: 100
  firewalls: {}
  tcp: {initial_rto: 1.0, min_rto: 0.2, max_rto: 60.0, retries: 8}
devices:
  inverter_675:
    type: inverter
    host: site_675
    bess: 675
    port: 502
    noise: 0.0001
    timeout: 35.0
    fallback: hold
    curve: {v1: 0.95, v2: 1.05, p_max: 1.0, p_min: -1.0}
  inverter_646:
    type: inverter
    host: site_646
    bess: 646
    port: 502
    noise: 0.0001
    timeout: 35.0
    fallback: hold
    curve: {v1: 0.95, v2: 1.05, p_max: 1.0, p_min: -1.0}
  inverter_611:
    type: inverter
    host: site_611
    bess: 611
    port: 502
    noise: 0.0001
    timeout: 35.0
    fallback: hold
    curve: {v1: 0.95, v2: 1.05, p_max: 1.0, p_min: -1.0}
  controller:
    type: volt_watt
    host: control_centre
    inverters: [inverter_675, inverter_646, inverter_611]
    period: 10.0
    curve: {v1: 0.95, v2: 1.05, p_max: 1.0, p_min: -1.0}
    gain: 0.5
    charge_balancing: 0.0
  area1: {type: aggregator, area: area1, noise: 0.0001}
  area2: {type: aggregator, area: area2, noise: 0.0001}
  area3: {type: aggregator, area: area3, noise: 0.0001}
events:
  attack:
    at: 10.0
    delay: 0.0
    lasts: 1800.0
    do: pulse
    via: gateway
    signal: [measurement]
    area: area1
    magnitude: 1.1
    duty: 0.5
    period: 100.0
record: {}
