"""L-BFGS with a preconditioner, which SciPy's does not take."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from skgreedy._core.typing import Array

# How many past steps shape the next.
MEMORY = 12
# A step that fails is shortened by this factor, at most so many times.
BACKTRACK, MAX_BACKTRACKS = 0.3, 12
# The search ends once so many steps lower the objective by less than this share.
STALL_STEPS, STALL_GAIN = 10, 3e-4

Solve = Callable[[Array], Array]
# Gives the loss at a point, and its gradient.
Objective = Callable[[Array], tuple[float, Array]]


def minimise(objective: Objective, point: Array, solve: Solve, n_steps: int) -> Array:
    """Take the steps of `descend`, until they stall."""
    path = descend(objective, point, solve)
    point, earlier = next(path)
    for step, (reached, loss) in enumerate(islice(path, n_steps), 1):
        point = reached
        if step % STALL_STEPS == 0:
            if loss > earlier * (1 - STALL_GAIN):
                break
            earlier = loss
    return point


def descend(objective: Objective, point: Array, solve: Solve) -> Iterator[tuple[Array, float]]:
    """Yield each point with its loss. `solve` is the first guess at the inverse Hessian."""
    loss, gradient = objective(point)
    solved, scale = solve(gradient), 1.0
    # Each entry: a move, the gradient's change, that change solved, and their product.
    history: deque[tuple[Array, Array, Array, float]] = deque(maxlen=MEMORY)
    while True:
        yield point, loss
        rest, direction, shares = gradient.copy(), solved.copy(), []
        for move, change, solved_change, product in reversed(history):
            shares.append(share := float(move @ rest) / product)
            rest -= share * change
            direction -= share * solved_change
        direction *= scale
        for (move, change, _, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - float(change @ direction) / product) * move
        for _ in range(MAX_BACKTRACKS):
            trial_loss, trial_gradient = objective(trial := point - direction)
            if trial_loss < loss:
                break
            direction *= BACKTRACK
        else:
            return
        trial_solved = solve(trial_gradient)
        change, solved_change = trial_gradient - gradient, trial_solved - solved
        product, curvature = -float(direction @ change), float(change @ solved_change)
        if product > 0 and curvature > 0:
            history.append((-direction, change, solved_change, product))
            scale = product / curvature
        point, loss, gradient, solved = trial, trial_loss, trial_gradient, trial_solved
