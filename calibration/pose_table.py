"""Reads the CSV of flange poses, as programs and spreadsheets save it."""

import csv
import math
import re
from pathlib import Path

from rig.calibration.errors import CalibrationError
from rig.calibration.poses import Floats, from_quaternion

COLUMNS = ("image", "x", "y", "z", "qx", "qy", "qz", "qw")
MAX_BYTES = 1_000_000
_Rows = list[tuple[int, list[str]]]


def read_poses(path: Path) -> dict[str, Floats]:
    """Returns base_from_flange by image name, in the file's order."""
    if path.stat().st_size > MAX_BYTES:
        raise CalibrationError(f"{path} is over 1 MB; it should hold one row for each image")
    # Only a title or a note can hold other bytes harmlessly; in a name they match no image.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
    header, rows = _table(path, lines)
    for column in COLUMNS:
        if header.count(column) > 1:
            raise CalibrationError(f"{path} has two columns named {column}; remove one")
    poses: dict[str, Floats] = {}
    for line, row in rows:
        where = f"{path}, line {line}"
        if _names(row) == header or row[0].startswith("#"):
            continue
        if any(row[len(header) :]):
            raise CalibrationError(
                f"{where} has more cells than the header; with decimal commas, separate the "
                "cells by semicolons"
            )
        cells = dict(zip(header, row, strict=False))
        values = []
        for column in COLUMNS[1:]:
            text = cells.get(column, "")
            if (value := _number(text)) is None:
                raise CalibrationError(
                    f"{where}: {column} is {text!r}; give a plain number, or remove the row"
                )
            values.append(value)
        if abs((length := math.hypot(*values[3:])) - 1) > 0.02:
            raise CalibrationError(
                f"{where}: qx, qy, qz, qw have length {length:.3g}, not 1; give a unit "
                "quaternion, not angles, or remove the row"
            )
        if not (name := cells.get("image")):
            raise CalibrationError(f"{where} names no image; add its file name")
        if name in poses:
            raise CalibrationError(f"{where}: {name} has a pose already; keep one of the rows")
        poses[name] = from_quaternion(values[:3], values[3:])
    if not poses:
        raise CalibrationError(f"{path} has no poses below its header; add a row for each image")
    return poses


def _table(path: Path, lines: list[str]) -> tuple[list[str], _Rows]:
    """Returns the header and its rows. The separator is the one that reveals the header."""
    bare: _Rows = []
    for separator in ",;\t| ":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise CalibrationError(f"{path} is no CSV file ({error}); save it as CSV") from error
        rows = [(line, row) for line, row in rows if any(row)]
        for index, (_, row) in enumerate(rows):
            if set(COLUMNS) <= set(_names(row)):
                return _names(row), rows[index + 1 :]
        if rows and len(first := rows[0][1]) == 8 and None not in map(_number, first[1:]):
            bare = bare or rows
    if bare:
        return list(COLUMNS), bare
    raise CalibrationError(
        f"{path} has no header {','.join(COLUMNS)}; name the columns so, give positions in "
        "metres, and save it as CSV UTF-8"
    )


def _names(row: list[str]) -> list[str]:
    """`X (m)`, `x_m` and `# x` all name x."""
    return [re.sub(r"[(\[_]m[)\]]?$|[\s#_]", "", cell.lower()) for cell in row]


def _number(text: str) -> float | None:
    # Metres and quaternions never reach the thousands, so a comma is always a decimal mark.
    try:
        value = float(text.removeprefix("'").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if abs(value) < 1e9 else None
