import h5py
import numpy as np
import pytest

import calderon


@pytest.mark.parametrize("as_attribute", [True, False])
def test_a_broken_heap_of_strings_is_refused_rather_than_walked_for_ever(tmp_path, as_attribute):
    path = tmp_path / "frames.h5"
    with h5py.File(path, "w") as file:
        file["voltages"] = np.ones((1, 208))
        (file.attrs if as_attribute else file)["instrument"] = "adjacent16"
    assert calderon.read(path).instrument.name == "adjacent16"

    content = bytearray(path.read_bytes())
    free_space = content.index(b"GCOL") + 48
    content[free_space : free_space + 16] = bytes(16)
    path.write_bytes(content)
    with pytest.raises(calderon.InputError, match="heap of strings"):
        calderon.read(path)


def test_a_string_of_a_damaged_type_is_passed_over(tmp_path):
    path = tmp_path / "ntd.h5"
    with h5py.File(path, "w") as file:
        file["ntd"], file.attrs["title"] = np.diag(1 / np.tile(np.arange(1, 5), 2)), "A disk"
    content = bytearray(path.read_bytes())
    content[content.index(b"\x19\x01\x01\x00\x10") + 1] = 6
    path.write_bytes(content)
    assert calderon.read(path).n_modes == 4
