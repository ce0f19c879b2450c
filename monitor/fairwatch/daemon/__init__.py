"""Runs monitors on their schedules and serves the results."""
