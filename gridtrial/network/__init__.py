"""The simulated communication network. Nothing here touches a real interface."""
