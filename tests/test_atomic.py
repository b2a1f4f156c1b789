import errno

import pytest

from hepatree.errors import OutputError
from hepatree.io.atomic import staged

NAMES = ("mask", "summary")


def write(folder, text, overwrite=False, fail=False):
    with staged(folder, NAMES, overwrite) as stage:
        for name in NAMES:
            (stage / name).write_text(text)
            if fail:
                raise OSError(errno.ENOSPC, "No space left on device")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_full_disk_leaves_nothing(tmp_path):
    with pytest.raises(OutputError, match="No space left"):
        write(tmp_path / "out", "new", fail=True)
    assert not list(tmp_path.iterdir())


def test_old_results_survive_a_refusal_and_a_failure(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(OutputError, match="`overwrite`"):
        write(tmp_path, "new")
    with pytest.raises(OutputError, match="No space left"):
        write(tmp_path, "new", overwrite=True, fail=True)
    assert contents(tmp_path) == {"mask": "old", "summary": "old"}


def test_overwriting_leaves_other_files_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "old")
    write(tmp_path, "new", overwrite=True)
    assert contents(tmp_path) == {"mask": "new", "summary": "new", "notes": "mine"}


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(OutputError, match="is a file"):
        write(tmp_path / "out" / "deeper", "new", overwrite=True)
