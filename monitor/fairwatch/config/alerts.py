"""A monitor's alert settings."""

from fairwatch.plugin import Options


class AlertSettings(Options):
    pass
