"""`fairwatch backup`."""

from pathlib import Path

import click

from fairwatch.config.loader import load_config
from fairwatch.daemon.control import perform
from fairwatch.store.state import read_salt


@click.command("backup")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FOLDER", help="A new folder.")
def command(config: Path, out: Path) -> None:
    """Copy the state, also while the daemon runs. To restore it, put the copy in the state folder's place."""
    loaded = load_config(config)
    read_salt(loaded.state_folder)
    monitors = perform(loaded, "backup", out=str(out.absolute()))
    click.echo(f"copied {', '.join(monitors)} to {out}")
