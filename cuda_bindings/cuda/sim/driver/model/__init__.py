"""The simulated machine's state. It has no entry points."""
