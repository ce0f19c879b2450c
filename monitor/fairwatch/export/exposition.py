"""Prometheus's text format. Each monitor's part is written when its cycle ends, so a scrape only joins bytes."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from fairwatch.stages import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Family(NamedTuple):
    heading: bytes
    lines: bytes


Families: TypeAlias = Mapping[str, Family]


class _One(Collector):
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Iterable[Metric]:
        return [self._metric]


def written(samples: Iterable[Sample], common_labels: Mapping[str, str]) -> Families:
    """A NaN would resolve alerts and a repeated series would pass unnoticed, so neither is written."""
    metrics: dict[str, Metric] = {}
    seen: set[tuple[str, frozenset[tuple[str, str]]]] = set()
    for name, text, labels, value in samples:
        identity = name, frozenset(labels.items())
        if identity in seen or not math.isfinite(value):
            continue
        seen.add(identity)
        if name not in metrics:
            metrics[name] = Metric(name.removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge")
        metrics[name].add_sample(name, {**common_labels, **labels}, float(value))
    return {name: family_of(metric) for name, metric in metrics.items()}


def family_of(metric: Metric) -> Family:
    described, typed, lines = generate_latest(_One(metric)).split(b"\n", 2)
    return Family(b"%s\n%s\n" % (described, typed), lines)


def joined(parts: Iterable[Families]) -> bytes:
    pieces: dict[str, list[bytes]] = {}
    for families in parts:
        for name, family in families.items():
            pieces.setdefault(name, [family.heading]).append(family.lines)
    return b"".join(piece for name in sorted(pieces) for piece in pieces[name])
