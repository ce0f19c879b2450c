"""Built-in repairs."""
