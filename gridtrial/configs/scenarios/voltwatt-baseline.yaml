description: Wide-area volt-watt control of three batteries on the IEEE 13-bus feeder, with a synthetic load profile.
duration: 2 h
seed: 1

feeder:
  circuit: ieee13
  start: 2024-07-01 17:00
  load_profile: synthetic

network:
  hosts: [control_centre, attacker, site_675, site_646, site_611]
  routers: [core, gateway]
  links:
    centre: {between: [control_centre, core], bandwidth: 1 Gbit/s, delay: 0.1 ms}
    intruder: {between: [attacker, core], bandwidth: 1 Gbit/s, delay: 0.1 ms}
    wan: {between: [core, gateway], bandwidth: 10 Mbit/s, delay: 5 ms, jitter: 0.5 ms}
    site_675: {between: [gateway, site_675], <<: &field {bandwidth: 1 Mbit/s, delay: 3 ms, jitter: 1 ms}}
    site_646: {between: [gateway, site_646], <<: *field}
    site_611: {between: [gateway, site_611], <<: *field}

devices:
  inverter_675: {type: inverter, host: site_675, bess: 675}
  inverter_646: {type: inverter, host: site_646, bess: 646}
  inverter_611: {type: inverter, host: site_611, bess: 611}
  controller:
    type: volt_watt
    host: control_centre
    inverters: [inverter_675, inverter_646, inverter_611]
    period: 10 s
    curve: {v1: 0.95, v2: 1.05}
  area1: {type: aggregator, area: area1}
  area2: {type: aggregator, area: area2}
  area3: {type: aggregator, area: area3}
