"""The repair protocol."""

from fairwatch.plugin.base import Plugin


class Repair(Plugin):
    """Fits a plan from a tally."""
