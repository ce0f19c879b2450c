"""fairwatch beside its peers, and the daemon at scale: `python -m benchmarks.speed`."""
