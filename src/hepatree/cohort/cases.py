"""The cases of a cohort, from a folder or a list."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_path

from hepatree.cohort.quantities import UNKNOWN
from hepatree.errors import InputError, reading
from hepatree.io.cases import find_volume
from hepatree.io.nifti import stem
from hepatree.io.volumes import is_volume_file

TABLE = "summary.csv"
RECORD = "batch.json"
"""The hash of each file that `batch` wrote beside it, and in a case's folder what they were made from."""
MAX_LIST_BYTES = 16 * 2**20

_UNIT = r",? ?(in )?[(\[/]?(?P<unit>[a-z]{1,6})?[)\]]?"
_COLUMNS = {
    "scan": r"(scan|ct|image|input)? ?(path|file ?(name|path)?|folder)?",
    "name": r"name|id|(case|patient|subject) ?(name|id)?",
    "liver": r"liver ?(mask|path|file)?",
    "series": r"series ?(id|uid|number)?",
    "tumour": r"(tumou?r|lesion)s? ?(mask|path|file)?",
    "resect": r"resect(ion)?|operation",
    "height": rf"(body |patient |donor )?height{_UNIT}",
    "weight": rf"(body |patient |donor )?weight{_UNIT}",
    "recipient weight": rf"recipient('?s)? (body )?weight{_UNIT}",
}
_NOT_IN_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')


class Entry(NamedTuple):
    name: str
    """Of its folder of results."""
    scan: Path | None
    """None where a row of a list gives none."""
    liver: Path | None = None
    series: str | None = None
    tumour: Path | None = None
    resect: str | None = None
    height: str | None = None
    """As typed, and then the unit of its heading, if that has one. So are the weights."""
    weight: str | None = None
    recipient_weight: str | None = None
    label: str | None = None


def list_cases(source: Path, output: Path) -> list[Entry]:
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    if source.resolve() in (output.resolve(), (output / TABLE).resolve()):
        raise InputError(f"The results would mix with {source}. Choose another folder for them.")
    with reading(source):
        cases = _in_folder(source, output) if source.is_dir() else _in_list(source)
    if not cases:
        raise InputError(
            f"{source} holds no cases. Each is a NIfTI, NRRD, MHA or zip file, or a folder of its own."
        )
    cases = [case._replace(name=_NOT_IN_A_NAME.sub("_", case.name)[:100]) for case in cases]
    # Some file systems do not tell upper from lower case.
    name, count = Counter([TABLE, RECORD, *(case.name.casefold() for case in cases)]).most_common(1)[0]
    if count > 1:
        raise InputError(f"Several cases would be named {name!r}. Give a list with a name for each.")
    return cases


def _in_folder(folder: Path, output: Path) -> list[Entry]:
    cases = []
    for path in sorted(folder.absolute().glob("[!.]*")):
        if _is_one_scan(path):
            cases.append(Entry(_plain_name(path), path))
        elif (
            path.is_dir() and path.name != "__MACOSX" and not output.resolve().is_relative_to(path.resolve())
        ):
            cases.append(Entry(path.name, find_volume(path, "ct") or _only_scan(path) or path))
    return cases


def _is_one_scan(path: Path) -> bool:
    return is_volume_file(path) or (path.suffix.lower() == ".zip" and path.is_file())


def _only_scan(folder: Path) -> Path | None:
    """None where there may be DICOM slices too: then the one file is more likely a mask or a viewer."""
    entries = list(folder.glob("[!.]*"))
    scans = list(filter(_is_one_scan, entries))
    return scans[0] if len(scans) == 1 and len(entries) < 5 and not any(map(Path.is_dir, entries)) else None


def _in_list(path: Path) -> list[Entry]:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or path.stat().st_size > MAX_LIST_BYTES:
        raise InputError(f"{path} is no list of cases. Give a folder of scans, or a CSV file of up to 16 MB.")
    text = str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
    columns, headings, rows = max(
        (_table(text, delimiter) for delimiter in ",;\t"), key=lambda table: len(table[0])
    )
    if not columns:
        raise InputError(f"{path} needs a heading row with a column 'scan', which holds the paths.")

    if ignored := [
        cell.strip() for at, cell in enumerate(headings) if cell.strip() and at not in columns.values()
    ]:
        known = ", ".join(_COLUMNS)
        warnings.warn(
            f"These columns are ignored: {', '.join(map(repr, ignored))}. Known are {known}.", stacklevel=1
        )

    def located(cell: str) -> Path | None:
        return (
            path.absolute().parent / Path(cell.strip('"').replace("\\", "/")).expanduser() if cell else None
        )

    units = dict.fromkeys(("height", "weight", "recipient weight"), "")
    for key in units.keys() & columns.keys():
        found = re.fullmatch(_COLUMNS[key], _plain(headings[columns[key]]))
        units[key] = (found and found["unit"]) or ""
    cases = []
    for row in rows:
        cells = {key: row[at].strip() if at < len(row) else "" for key, at in columns.items()}
        if (scan := located(cells["scan"])) or cells.get("name"):
            name = cells.get("name") or _plain_name(scan or path)
            liver, tumour = (located(_known(cells.get(key, ""))) for key in ("liver", "tumour"))
            sizes = (cells.get(key) and f"{cells[key]} {unit}".strip() for key, unit in units.items())
            resect = _known(cells.get("resect", "")) or None
            cases.append(Entry(name, scan, liver, cells.get("series") or None, tumour, resect, *sizes))
    if "name" not in columns and len({case.name for case in cases}) < len(
        cases
    ):  # As in p1/ct.nii, p2/ct.nii.
        return [case._replace(name=f"{case.scan.parent.name}-{case.name}") for case in cases if case.scan]
    return cases


def _table(text: str, delimiter: str) -> tuple[dict[str, int], list[str], list[list[str]]]:
    """The known columns of the first row that names the scans', that row, and the rows below it."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        headings = list(map(_plain, row))
        places = {
            key: [at for at, heading in enumerate(headings) if heading and re.fullmatch(pattern, heading)]
            for key, pattern in _COLUMNS.items()
        }
        if places["scan"]:
            columns: dict[str, int] = {}
            for key, found in places.items():
                found = [at for at in found if headings[at] == key] or found
                if len(found) > 1:
                    raise InputError(f"The list has several columns that may be {key!r}. Name just one so.")
                columns |= {key: found[0]} if found else {}
            return columns, row, [each for each in rows if each != row]
    return {}, [], []


def _plain(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", heading).lower().replace("_", " ").split())


def _known(cell: str) -> str:
    return "" if cell.lower() in UNKNOWN else cell


def _plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in (".zip", ".nrrd", ".nhdr", ".mha", ".mhd") else stem(path)
