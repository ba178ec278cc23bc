description: The same flood, but a firewall rule goes in after the trip, and a retry gets through in time.
extends: sps-dos

events:
  # The rule stands at the core, ahead of the T1 lines. At a substation it would be too late.
  firewall: {after: trip, delay: 500 ms, do: add_rule, firewall: core, rule: {action: deny, source: attacker}}
