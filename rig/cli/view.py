"""`rig view`."""

import os
from pathlib import Path

import click

from rig.cli.shared import say
from rig.errors import RigError


@click.command()
@click.argument("path", metavar="EPISODE", type=click.Path(path_type=Path))
@click.option("--save", metavar="FILE.rrd", type=Path, help="Write a file, and open no window.")
def view(path: Path, save: Path | None) -> None:
    """Look at an episode's pictures, curves and findings in Rerun."""
    from rig.catalog.episode import open_episode
    from rig.errors import import_extra

    episode = open_episode(path)
    if save and save.exists():
        raise RigError(f"{save} exists; remove it, or choose another --save")
    if save and not os.access(save.parent, os.W_OK):
        raise RigError(f"cannot write in {save.parent}; choose another --save")
    if not (save or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise RigError("there is no display; give --save FILE.rrd, and open that file in Rerun")
    viewer = import_extra("rig.exchange.viewer", "`rig view`", "view")
    if save:
        viewer.save(episode, save)
        say(f"saved {save}; `rerun {save}` opens it")
    else:
        viewer.show(episode)
