"""The checks on what a metric returns. They live in `plugin`, so that the conformance kit applies the very same."""

from fairwatch.plugin._readings import Nonsense, checked_claims, checked_limit, checked_readings

__all__ = ["Nonsense", "checked_claims", "checked_limit", "checked_readings"]
