description: ''
duration: 0.1
seed: 1
stall_timeout: 5.0
transmission:
  case: inputs/case.raw
  dynamics: inputs/dynamics.dyr
  load_scale: 1.0
  loads:
    p: {power: 0.0, current: 1.0, impedance: 0.0}
    q: {power: 0.0, current: 0.0, impedance: 1.0}
  protection: {enabled: true, delay: 0.1}
  step: 0.008333333333333333
devices: {}
events:
  trip: {at: 0.0, delay: 0.0, do: trip_generator, bus: 1}
record: {detailed_labels: false}
