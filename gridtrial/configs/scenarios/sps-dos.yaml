description: A flood on both relays keeps the shed command out, and the grid blacks out.
extends: sps-baseline

events:
  # A packet gets into a full queue about once in as many tries as the link is overloaded. TCP
  # tries again and again, so it takes some 300 times a T1 line's capacity to keep a command out.
  flood: {at: 60, lasts: 120, do: flood, source: attacker, targets: [relay_a, relay_b],
          rate: 490 Mbit/s, size: 1500}
