"""Simulated sources, channels, rooms and hardware."""
