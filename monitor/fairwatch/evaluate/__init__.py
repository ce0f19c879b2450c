"""Turns cells into tallies, readings and verdicts."""
