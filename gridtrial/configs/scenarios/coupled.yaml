description: Feeders hang on bus 8 of the 9-bus system, and an attack on their batteries deepens the dip after a trip.
extends: sps-baseline
duration: 60

feeder:
  circuit: ieee13
  load_scale: 0.8
  # 30 feeders are most of bus 8's 100 MW, and their batteries add up to 21 MW.
  coupling: {bus: 8, multiplier: 30}
  bess:
    675: {bus: 675, power: 400 kW, energy: 1600 kWh, <<: &fast {ramp_time: 200 ms, frequency_support: {droop: 2 %}}}
    646: {bus: 646, power: 150 kW, energy: 600 kWh, <<: *fast}
    611: {bus: 611, power: 150 kW, energy: 600 kWh, <<: *fast}

network:
  hosts: [control_centre, attacker, relay_a, relay_b, relay_c,
          pmu_1, pmu_2, pmu_3, pmu_4, pmu_5, pmu_6, pmu_7, pmu_8, site_675, site_646, site_611]
  routers: [core, substation_a, substation_b, substation_c, gateway]
  links:
    wan: {between: [core, gateway], bandwidth: 10 Mbit/s, delay: 5 ms, jitter: 0.5 ms}
    site_675: {between: [gateway, site_675], <<: &field {bandwidth: 1 Mbit/s, delay: 3 ms, jitter: 1 ms}}
    site_646: {between: [gateway, site_646], <<: *field}
    site_611: {between: [gateway, site_611], <<: *field}

devices:
  # The SPS sheds less than is lost, and counts on the batteries and the governors for the rest.
  relay_a: {fraction: 0.25}
  relay_b: {fraction: 0.25}
  inverter_675: {type: inverter, host: site_675, bess: 675}
  inverter_646: {type: inverter, host: site_646, bess: 646}
  inverter_611: {type: inverter, host: site_611, bess: 611}
  controller: {type: volt_watt, host: control_centre, inverters: [inverter_675, inverter_646, inverter_611],
               period: 100 ms}
  area1: {type: aggregator, area: area1}
  area2: {type: aggregator, area: area2}
  area3: {type: aggregator, area: area3}

events:
  trip: {at: 20}
  # The controller sees a high voltage everywhere, and charges the fleet just when it is needed.
  attack: {after: trip, lasts: 20 s, do: scale, via: gateway, signal: measurement, factor: 1.4}
