"""Simulation against theory: comparisons, scaling and trajectories."""
