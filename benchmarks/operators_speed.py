"""Inverse and log-determinant beside the residual flow of normflows (pip install normflows).

Both models have three blocks and as many parameters, and are fitted by maximum likelihood to
the same samples. Both must then reach the same accuracy on the same batch. normflows gets the
loosest stopping rule and the shortest series that do so, found by trial and not timed.
Times are process CPU time on one thread, the median of interleaved repeats.
"""

import statistics
import time

import normflows
import torch

from calderon.operators import Fourier, InvertibleOperator

DEPTH, WIDTH, BATCH, GRID, STEPS = 3, 64, 256, 64, 400
INVERSE_TOLERANCE, LOG_DET_TOLERANCE = 1e-5, 1e-4


def draw(count, size):
    """Skewed, correlated samples with unequal scales."""
    z = torch.randn(count, size)
    return torch.linspace(1.2, 0.4, size) * (z + 0.3 * (z.roll(1, 1) ** 2 - 1) + 0.3 * z.roll(2, 1))


def fit(model, push, size, after_step=lambda: None):
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    losses = []
    for _ in range(STEPS):
        z, log_det = push(draw(128, size))
        loss = (z.square().sum(1) / 2 - log_det).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        after_step()
        losses.append(loss.item())
    return statistics.mean(losses[-50:])


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


class Peer(torch.nn.ModuleList):
    def __init__(self, size, parameters):
        width = round((parameters / DEPTH - size) / (2 * size + 1))
        nets = (normflows.nets.LipschitzMLP([size, width, size]) for _ in range(DEPTH))
        super().__init__(normflows.flows.Residual(net).iresblock for net in nets)

    def push(self, x):
        total = 0
        for block in self:
            x, total = block(x, total)
        return x, -total[:, 0]

    def forward(self, x):
        for block in self:
            x = block(x)
        return x

    def invert(self, y, tolerance):
        for block in reversed(self):
            y = block._inverse_fixed_point(y, atol=tolerance, rtol=tolerance)
        return y

    def series(self, x, terms):
        self.train()  # Only then does it honour n_power_series.
        for block in self:
            block.exact_trace, block.n_power_series = True, terms
        return self.push(x.clone())[1]

    def estimate(self, x):
        self.eval()
        for block in self:
            block.exact_trace, block.n_power_series = False, None
        return self.push(x.clone())[1]


def true_log_det(f, x):
    jacobians = torch.autograd.functional.jacobian(lambda x: f(x).sum(0), x).permute(1, 0, 2)
    return torch.linalg.slogdet(jacobians.double()).logabsdet


def race(*contenders):
    times = [[] for _ in contenders]
    for _ in range(31):
        for contender, record in zip(contenders, times, strict=True):
            start = time.process_time()
            contender()
            record.append(1e3 * (time.process_time() - start))
    return [statistics.median(record) for record in times]


def compare(size):
    torch.manual_seed(0)
    space = Fourier(size)
    operator = InvertibleOperator(space=space, depth=DEPTH, width=WIDTH)
    ours, peer = operator.network, Peer(size, count(operator))
    our_loss = fit(ours, lambda x: (ours(x), ours.log_det(x)), size)
    peer_loss = fit(peer, peer.push, size, lambda: normflows.utils.update_lipschitz(peer, 5))
    print(f"\n{size} coefficients, batch {BATCH}")
    print(f"parameters: ours {count(ours)}, normflows {count(peer)}")
    print(f"training loss: ours {our_loss:.2f}, normflows {peer_loss:.2f}")

    x = draw(BATCH, size)
    our_truth, peer_truth = true_log_det(ours, x), true_log_det(peer, x)

    def miss(found):
        return float(((found - x).norm(dim=1) / x.norm(dim=1)).max())

    def gap(found, truth):
        return float((found - truth).abs().max())

    with torch.no_grad():
        y, peer_y = ours(x), peer(x)
        functions = space.decode(y[:, None], (GRID,))
        rules = (10 ** (-power / 2) for power in range(10, 30))
        rule = next(r for r in rules if miss(peer.invert(peer_y, r)) <= INVERSE_TOLERANCE)
        terms = next(
            n for n in range(2, 200) if gap(peer.series(x, n), peer_truth) <= LOG_DET_TOLERANCE
        )

        def invert():
            return ours.inverse(y, tolerance=INVERSE_TOLERANCE)

        def invert_on_grid():
            return operator.inverse(functions, tolerance=INVERSE_TOLERANCE)

        our_miss, grid_miss = miss(invert()), miss(operator.coefficients(invert_on_grid()))
        our_gap, peer_miss = gap(ours.log_det(x), our_truth), miss(peer.invert(peer_y, rule))
        assert max(our_miss, grid_miss) <= INVERSE_TOLERANCE and our_gap <= LOG_DET_TOLERANCE
        inverse, on_grid, peer_inverse = race(
            invert, invert_on_grid, lambda: peer.invert(peer_y, rule)
        )
        log_det, series, estimate = race(
            lambda: ours.log_det(x), lambda: peer.series(x, terms), lambda: peer.estimate(x)
        )
        rows = [
            ("inverse", inverse, peer_inverse, our_miss, peer_miss),
            ("inverse, ours on grid", on_grid, peer_inverse, grid_miss, peer_miss),
            ("log-det", log_det, series, our_gap, gap(peer.series(x, terms), peer_truth)),
            ("log-det, its default", log_det, estimate, our_gap, gap(peer.estimate(x), peer_truth)),
        ]
    for name, mine, theirs, my_error, their_error in rows:
        print(
            f"{name:21} ours {mine:6.2f} ms (error {my_error:.0e})  "
            f"normflows {theirs:7.2f} ms (error {their_error:.0e})  {theirs / mine:5.1f}x"
        )
    print(f"both together: {(peer_inverse + series) / (inverse + log_det):.1f}x")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for size in (8, 16, 32):
        compare(size)
