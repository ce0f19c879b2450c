"""The demo: real scores through the real daemon."""
