"""A simulated KrakenSDR of either generation, which speaks the real protocols."""
