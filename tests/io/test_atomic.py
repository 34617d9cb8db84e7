import pytest

from ope.errors import SettingError
from ope.io.atomic import check_output, replacing


def test_paths_that_are_refused(tmp_path, write):
    log = write("a\n1\n")
    (tmp_path / "link.csv").symlink_to(log)
    (tmp_path / "folder.csv").mkdir()
    check_output(tmp_path / "out.CSV", [".csv"], [log])
    for name, message in [
        ("out.txt", "must end in .csv"),
        ("absent/out.csv", "does not exist"),
        ("folder.csv", "is a folder"),
        ("link.csv", "one of the inputs"),
    ]:
        with pytest.raises(SettingError, match=message):
            check_output(tmp_path / name, [".csv"], [log])


def test_an_output_is_whole_or_untouched(tmp_path, write):
    path = write("old")
    mode = path.stat().st_mode
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with replacing(path) as draft:
        draft.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]
    assert path.stat().st_mode == mode
