"""`rig publish`: uploads an export."""

from pathlib import Path

import click

from rig.cli.shared import json_option, print_json, say
from rig.errors import import_extra


@click.command()
@click.argument("export", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("repo", metavar="ORG/NAME")
@click.option("--public", is_flag=True, help="Let anyone see it. Default: private.")
@click.option("--overwrite", is_flag=True, help="Replace what the dataset holds there.")
@json_option
def publish(export: Path, repo: str, public: bool, overwrite: bool, as_json: bool) -> None:
    """Upload an export to the Hugging Face Hub."""
    hub = import_extra("rig.exchange.publish", "`rig publish`", "hub")
    published = hub.publish(export, repo, public, overwrite)
    if as_json:
        print_json(published)
        return
    say(f"published {'privately' if published.private else 'publicly'} at {published.url}")
    if published.skipped:
        say(f"not uploaded, being no part of the export: {', '.join(published.skipped)}")
