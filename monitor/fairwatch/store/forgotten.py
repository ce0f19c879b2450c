"""The hashes of forgotten people and rows, kept so that reading a source again does not bring them back."""

import json
from pathlib import Path

import numpy as np

from fairwatch.store.database import Arrays, length, take
from fairwatch.store.state import write_atomically

KEYS = ("id", "person")


class Forgotten:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "forgotten.json"
        saved = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self._hashes: dict[str, set[tuple[int, int]]] = {key: set(map(tuple, saved.get(key, ()))) for key in KEYS}

    def add(self, records: Arrays) -> None:
        for key in KEYS:
            if f"{key}_high" in records:
                pairs = zip(records[f"{key}_high"].tolist(), records[f"{key}_low"].tolist(), strict=True)
                self._hashes[key].update(pair for pair in pairs if any(pair))
        write_atomically(self._path, json.dumps({key: sorted(pairs) for key, pairs in self._hashes.items()}))

    def without(self, records: Arrays) -> Arrays:
        keep = np.ones(length(records), np.bool_)
        for key, pairs in self._hashes.items():
            if pairs and f"{key}_high" in records:
                high, low = records[f"{key}_high"], records[f"{key}_low"]
                for at in np.flatnonzero(np.isin(high, np.array([first for first, _ in pairs], np.uint64))):
                    keep[at] &= (int(high[at]), int(low[at])) not in pairs
        return records if keep.all() else take(records, keep)
