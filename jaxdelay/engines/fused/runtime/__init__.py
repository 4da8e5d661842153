"""Compiles, caches and launches kernels."""
