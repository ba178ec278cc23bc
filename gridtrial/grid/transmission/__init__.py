"""Transmission: a pandapower network and its electromechanical dynamics."""
