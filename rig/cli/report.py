"""`rig report`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.batch import working
from rig.cli.episodes import exit_naming_damage, read_listing
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.catalog.selection import Selection

TABLES = (
    *("hours", "day", "week", "rig", "operator", "task", "source", "rejections", "causes"),
    *("interventions", "jerk", "fatigue", "drift", "mix", "coverage", "agreement", "reviewers"),
    *("audit", "disagreements", "flags"),
)
FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def write_output(path: Path, content: bytes) -> None:
    from rig.storage import durable

    if str(path) == "-":
        click.echo(content, nl=False)
    elif path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_bytes(content)
    else:
        try:
            durable.replace_file(path.expanduser().resolve(), content)
        except OSError as error:
            raise RigError(f"{path} cannot be written ({error.strerror}); choose another") from None
        say(f"wrote {path}", err=True)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path())
@selection_options
@click.option("--html", "page", type=FILE, metavar="FILE", help="Write one page, with plots.")
@click.option("--csv", "sheet", type=FILE, metavar="FILE", help="Write a table; - prints it.")
@click.option(
    "--table",
    type=click.Choice(TABLES),
    metavar="NAME",
    help=f"For --csv: {', '.join(TABLES)}. Default: hours.",
)
@json_option
def report(
    folder: str,
    selection: Selection,
    page: Path | None,
    sheet: Path | None,
    table: str | None,
    as_json: bool,
) -> None:
    """Usable hours, where the rest went, and how far to trust the labels.

    DIR is a folder or an s3:// address. The exit status is 1 if something could not be read.
    """
    from msgspec import to_builtins

    from rig.report.build import build_report
    from rig.storage.location import locate

    printed = [str(page), str(sheet)].count("-") + as_json
    if table and not sheet:
        raise click.UsageError("--table chooses what --csv writes; add --csv FILE")
    if printed > 1 or (page and page == sheet):
        raise click.UsageError("two forms would go to one place; give each its own file")
    listing = read_listing(folder)
    found = build_report(locate(folder), listing, selection)
    if page:
        from rig.report.curation import report_section
        from rig.report.page import to_html

        with working("reading", None, None) as workers:
            curation = report_section(listing, selection, workers)
        write_output(page, to_html(found, curation).encode())
    if sheet:
        from rig.report.tables import tables, to_csv

        write_output(sheet, to_csv(tables(found)[table or "hours"]))
    if as_json:
        click.echo(json.dumps(to_builtins(found)))
    elif not printed:
        from rig.report.terminal import to_text

        click.echo(to_text(found))
    exit_naming_damage([damage.reason for damage in found.damaged])
