description: The same flood, but governors with more reserve keep the unshed grid energised, outside its band.
extends: sps-dos

transmission:
  # The valves open to 1.3 pu, and not 0.9.
  dynamics: wscc9-reserve
