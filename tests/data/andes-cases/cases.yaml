# Disturbances of the cases that the andes package ships; paths are under its `cases` folder. Beside this file
# are the trajectories that benchmarks/make_reference.py gets from ANDES 2.0.0, times a million.
kundur-line:
  files: &kundur [kundur/kundur.raw, kundur/kundur_full.dyr]
  events: [{at: 1.01, do: trip_line, buses: [8, 9], circuit: 1}]
kundur-fault:
  files: *kundur
  events: [{at: 1.01, until: 1.11, do: fault, bus: 8, x_pu: 0.001}]
ieee14-generator:
  files: &ieee14 [ieee14/ieee14.raw, ieee14/ieee14.dyr]
  events: [{at: 1.01, do: trip_generator, bus: 2}]
ieee14-fault:
  files: *ieee14
  events: [{at: 1.01, until: 1.11, do: fault, bus: 9, x_pu: 0.001}, {at: 1.11, do: trip_line, buses: [9, 14]}]
npcc-generator:
  files: &npcc [npcc/npcc.raw, npcc/npcc_full.dyr]
  events: [{at: 1.01, do: trip_generator, bus: 21}]
npcc-fault:
  files: *npcc
  events: [{at: 1.01, until: 1.11, do: fault, bus: 7, x_pu: 0.001}, {at: 1.11, do: trip_line, buses: [7, 8]}]
wecc-generator:
  files: &wecc [wecc/wecc.raw, wecc/wecc_full.dyr]
  events: [{at: 1.01, do: trip_generator, bus: 8}]
wecc-fault:
  files: *wecc
  events: [{at: 1.01, until: 1.06, do: fault, bus: 18, x_pu: 0.01}, {at: 1.06, do: trip_line, buses: [15, 18], circuit: 1}]
