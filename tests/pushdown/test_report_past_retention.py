from datetime import UTC, datetime, timedelta

from support import histories
from support.daemon import write_config
from support.reports import report


def test_a_report_asks_the_engine_for_old_rows_that_came_late(database, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=121)
    rows = histories.history((120, 0.5), start=start, rows_per_hour=10)
    write_config(tmp_path, histories.monitor(source=database.source("loans"), windows="1d", retention="2d"))
    for part, total in ((rows[::2], 600), (rows[1::2], 1200)):
        database.append("loans", part)
        counts, notes = report(tmp_path)
        assert sum(people for people, _ in counts.values()) == total and "were read again" in notes
