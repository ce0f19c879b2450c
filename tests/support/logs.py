"""Small prediction logs with known figures."""

import csv
from itertools import count

_ids = count()


def people(**groups):
    """`people(F=(12, 20))` is 20 rows of sex F, of which 12 are approved. Every row has an id of its own."""
    return [
        {"id": f"row-{next(_ids)}", "sex": group, "approved": int(at < approved)}
        for group, (approved, total) in groups.items()
        for at in range(total)
    ]


def append(path, rows):
    is_new = not path.exists()
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        if is_new:
            writer.writeheader()
        writer.writerows(rows)
    return path


def loans(**settings):
    """A monitor of `log.csv`, as `people` fills it. A setting of None is left out."""
    monitor = {
        "name": "loans",
        "every": "200ms",
        "windows": ["all"],
        "source": {"type": "file", "path": "log.csv"},
        "id": "id",
        "decision": "approved",
        "protected": {"sex": {"reference": "M"}},
        **settings,
    }
    return {name: value for name, value in monitor.items() if value is not None}
