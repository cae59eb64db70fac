"""Trains the networks, and writes checkpoints."""
