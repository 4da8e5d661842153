"""Simulate, sweep and fit networks whose edges take time."""
