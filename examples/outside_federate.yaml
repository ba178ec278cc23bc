duration: 10
transmission: {case: wscc9}
outside: {federates: 1, port: 23404}
events:
  trip: {at: 1, do: trip_generator, bus: 1}
