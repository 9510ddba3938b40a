"""Darcy flow at 64²: `SmoothingOperator` beside our FNO and neuraloperator's, in equal time.

Each trains for 30 s of processor time. The target is set by the best of the FNOs.
"""

from functools import partial

import torch
from measure import report
from neuralop.models import FNO

from calderon.studies import darcy

torch.set_num_threads(1)
# These keep the frequencies that ours does. The plain one also has its layers and its padding.
usual = partial(FNO, (16, 16), 1, 1, hidden_channels=16)
rivals = {
    "neuraloperator's FNO": usual,
    "neuraloperator's plain FNO": partial(usual, use_channel_mlp=False, domain_padding=1 / 16),
}
ours, *fnos, mean = darcy.run(rivals=rivals)["errors"]
for row in ours, *fnos, mean:
    report(f"{row['model']}: relative L2 error of u from a", row["forward_error"])
best = min(row["forward_error"] for row in fnos)
report("SmoothingOperator over the best FNO", ours["forward_error"] / best, at_most=1.3)
report("  its error of a from u", ours["inverse_error"], at_most=mean["inverse_error"])
