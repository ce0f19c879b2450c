"""The configuration: its models, and the loader that reports mistakes by line."""
