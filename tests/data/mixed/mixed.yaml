# For each dyr file, the csv beside it has ANDES 2.0.0's answer, from benchmarks/make_reference.py.
duration: 8
transmission:
  case: mixed.raw
  dynamics: mixed.dyr
  loads: {p: {impedance: 1}, q: {impedance: 1}}
  protection: false
events:
  short: {at: 0.51, until: 0.61, do: fault, bus: 20, x_pu: 0.02}
  open: {at: 0.61, do: trip_line, buses: [20, 30]}
  trip: {at: 3.02, do: trip_generator, bus: 307}
  shed: {at: 4.25, do: shed_load, bus: 40, fraction: 0.4}
