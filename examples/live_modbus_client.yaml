extends: voltwatt-baseline
duration: 60
feeder: {period: 100 ms}
devices:
  controller: null  # The outside client takes its place.
live: {enter_at: control_centre}
