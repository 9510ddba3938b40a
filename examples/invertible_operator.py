"""Learn an operator on 32 points, then run it forward and backward on 512."""

import torch

from calderon.operators import Fourier, InvertibleOperator

torch.manual_seed(0)
space = Fourier(7)


def draw(count, points):
    return space.decode(torch.randn(count, 1, 7) / torch.arange(2, 9), (points,))


def truth(x):
    return x + space.project(torch.tanh(x.roll(x.shape[-1] // 8, -1)))


operator = InvertibleOperator(channels=1, n_modes=7, depth=2, width=24)
optimiser = torch.optim.Adam(operator.parameters(), lr=0.03)
for _ in range(250):
    x = draw(64, 32)
    optimiser.zero_grad()
    (operator(x) - truth(x)).square().mean().backward()
    optimiser.step()

with torch.no_grad():
    x = draw(16, 512)
    y = operator(x)
    error = (y - truth(x)).norm() / truth(x).norm()
    solution = operator.solve(y)
    round_trip = operator.norm(solution.x - x).max()

bounds = operator.certificate
print(f"error on 512 points: {error:.1%}")
print(f"round trip: {round_trip:.0e}; the solver's own bound: {solution.error_bound.max():.0e}")
print(f"at every resolution, distances change by {bounds.lower:.2f} to {bounds.upper:.2f} times")
