import pytest

from calderon import InputError
from calderon.runtime.files import atomic, check_output


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "image.png").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["file/below.png", "folder.png", "image.jpeg"])
def test_an_impossible_output_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "folder.png").mkdir()
    with pytest.raises(InputError, match=name.split("/")[-1]):
        check_output(tmp_path / name, [".png"])
