"""Every call on the page for users of pyEIT and EIDORS."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from calderon.cli.main import main

PAGE = (Path(__file__).parents[1] / "docs/switching.md").read_text()


def test_every_call_works(tmp_path, monkeypatch):
    pytest.importorskip("pyeit")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names := {})
    mesh, protocol = names["mesh"], names["device"].protocol
    injections = zip(protocol.currents[::13], protocol.meters.reshape(16, 13, 16), strict=True)
    model = {
        "nodes": mesh.node[:, :2],
        "elems": mesh.element + 1,
        "electrode": np.array(
            [(node + 1, 0.01) for node in mesh.el_pos], [("nodes", "O"), ("z_contact", "O")]
        ),
        "stimulation": np.array(
            [(c[:, None], m) for c, m in injections], [("stim_pattern", "O"), ("meas_pattern", "O")]
        ),
    }
    savemat("model.mat", {"fmdl": model})
    for name, frame in ("vh", "v0"), ("vi", "v1"):
        savemat(f"{name}.mat", {name: {"meas": names[frame][:, None]}})
    exec(re.search(r"`(data = .*)`", PAGE)[1], names)
    main(shlex.split(re.search(r"```sh\ncalderon (.*)", PAGE)[1]))
    assert loadmat("image.mat")["change"].max() > 1

    results = {call: eval(call, names) for call in re.findall(r"\| `([^`]*)`[^|]*\|$", PAGE, re.M)}
    images = [image for call, image in results.items() if call.startswith("calderon.reconstruct")]
    assert len(images) == 10
    for image in images:
        rows, columns = np.nonzero(image.labels[-1] == 2)
        assert (image.x[columns].mean(), image.y[rows].mean()) == pytest.approx(
            (0.4, 0.3), abs=0.06
        )
    (voltages,) = (values for call, values in results.items() if "voltages" in call)
    np.testing.assert_allclose(voltages, names["v1"], rtol=1e-6)
