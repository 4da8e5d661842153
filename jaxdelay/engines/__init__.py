"""Runs networks. `_step` defines a step, and each engine supplies the delayed sums for it."""
