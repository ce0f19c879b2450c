"""Drives the sources that read files."""

import os
import time

from fairwatch.plugin import SourceContext
from fairwatch_plugins.sources.file import FileSource
from support.reading import Reader


def follower(folder, path, columns=(), *, kind=FileSource, follow=True, identified=False, **options):
    context = SourceContext(base=folder, columns=tuple(columns), follow=follow, identified=identified)
    return Reader(lambda: kind(kind.options_type(path=path, **options), context))


def read_whole(path, data=None, columns=(), **options):
    """Write the file, if `data` is given, and read it as an audit does."""
    if data is not None:
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    reader = follower(path.parent, path.name, columns, follow=False, **options)
    reader.poll()
    return reader


def append(path, data):
    with path.open("ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


def leave_alone(path, seconds=3600):
    """Make the file look as if it was last written that long ago."""
    then = time.time() - seconds
    os.utime(path, (then, then))
