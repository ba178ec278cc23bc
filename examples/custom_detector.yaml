# gridtrial run custom_detector.yaml --allow-code
extends: sps-firewall
duration: 15
devices:
  watcher: {type: custom_detector, host: control_centre, code: custom_detector.py, name: SlowRelays,
            settings: {limit: 40 ms}}
events:
  flood: {at: 2}
  trip: {at: 6}
  firewall: {when: {alarm: watcher}}
