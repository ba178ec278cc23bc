# gridtrial run custom_sps.yaml --allow-code
extends: sps-baseline
duration: 20
devices:
  sps: {type: custom_controller, host: control_centre, code: custom_sps.py, name: FrequencySps,
        settings: {relays: [relay_a, relay_b], below: 59.8 Hz}}
events:
  trip: {at: 2}
