"""Example plugins for fairwatch."""
