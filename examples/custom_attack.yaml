# gridtrial run custom_attack.yaml --allow-code --pcap
extends: sps-baseline
duration: 10
events:
  trip: {at: 2}
  attack: {at: 1, do: custom_attack, via: core, protocol: tcp, code: custom_attack.py, name: WrongPoint}
