"""Presents results: Prometheus series, JSON, CSV and text."""
