"""A file is replaced whole or not at all, and no draft is left behind."""

import stat

import pytest

from openprism.base.files import Draft, create, write_atomically


def test_a_draft_changes_nothing_until_it_is_committed_and_keeps_the_mode(tmp_path):
    target = tmp_path / ("n" * 255)
    target.write_bytes(b"old")
    target.chmod(0o750)
    with Draft(target, b"dropped", like=target.stat()):
        assert target.read_bytes() == b"old"
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"old")
    with Draft(target, b"new", like=target.stat()) as draft:
        draft.commit()
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o750


def test_our_own_files_are_private(tmp_path):
    path = tmp_path / "made" / "presets.json"
    write_atomically(path, b"[]")
    assert [stat.S_IMODE(made.stat().st_mode) for made in (path.parent, path)] == [0o700, 0o600]


def test_a_failed_write_leaves_no_draft(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "folder", b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_creating_never_touches_a_file_that_is_there(tmp_path):
    (tmp_path / "backup").write_bytes(b"earlier")
    with pytest.raises(FileExistsError):
        create(tmp_path / "backup", b"later")
    assert (tmp_path / "backup").read_bytes() == b"earlier"
