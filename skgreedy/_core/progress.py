"""Progress bars for `verbose=True`.

An estimator opens one bar for a whole fit, with `fit_bar`. Solvers at any depth call `report`,
which does nothing unless a bar is open. The bar lives in a context variable, so fits in different
threads do not meet, and nothing of it is stored in a model or sent to a worker.

A fit does not know how long it will take. So each `part` of the work gets a share of what is left
of the bar, which therefore never goes backwards, however often a step is repeated.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from skgreedy._core.typing import Array

# It has no rate and no time left, since the position is only an estimate.
_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
# The text is padded to this width, so that the bar keeps its length. All of it fits 80 columns.
_TEXT_WIDTH = 58
# Only a finished fit shows 100%.
_UNFINISHED = 0.99
_NOTHING = nullcontext()


def _tqdm(*args: Any, **options: Any) -> Any:
    from tqdm.auto import tqdm  # Here, to keep `import skgreedy` quick.

    return tqdm(*args, **options)


class _Bar:
    def __init__(self, size_name: str) -> None:
        self.display = _tqdm(total=1.0, bar_format=_FORMAT, miniters=0)
        self.stage, self.size_name, self.size, self.loss = "", size_name, "", ""
        self.loss_name, self.loss_unit = "loss", 1.0
        # Where the present part begins and ends.
        self.span = (0.0, _UNFINISHED)

    def draw(self, position: float = 0.0, at_once: bool = False) -> None:
        display, text = self.display, ", ".join(filter(None, (self.stage, self.size, self.loss)))
        display.n = max(display.n, position)
        display.set_postfix_str(text.ljust(_TEXT_WIDTH), refresh=at_once)
        display.update(0)  # Draws, unless it has just done so.


# None outside a fit. In one, its bar, or False where nothing is to be shown.
_open: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def _opened(bar: _Bar | bool) -> Iterator[None]:
    token = _open.set(bar)
    try:
        yield
    finally:
        _open.reset(token)


@contextmanager
def _shown(size_name: str, stage: str) -> Iterator[None]:
    bar = _Bar(size_name)
    with bar.display, _opened(bar):
        report(stage)
        yield
        bar.stage = "done"
        bar.draw(1.0)


def fit_bar(
    verbose: bool, size_name: str, stage: str, worthwhile: bool = True
) -> AbstractContextManager[None]:
    """Show one bar for the body, or none. `size_name` is what the model's size counts."""
    if not verbose:
        return muted()
    return _shown(size_name, stage) if worthwhile else _opened(False)


def muted() -> AbstractContextManager[None]:
    """Ignore reports from the body, whose models are not the one that the bar describes."""
    return _opened(False) if _open.get() else _NOTHING


@contextmanager
def _narrowed(bar: _Bar, share: float) -> Iterator[None]:
    outer, start = bar.span, bar.display.n
    bar.span = (start, end := start + share * (outer[1] - start))
    yield
    bar.span = outer
    bar.draw(end)


def part(share: float) -> AbstractContextManager[None]:
    """Give the body this share of what is left of the present part."""
    return _narrowed(bar, share) if (bar := _open.get()) else _NOTHING


def name_loss(name: str, units: Array | None = None) -> None:
    """Say what later losses measure, and by which `units` their outputs have been divided."""
    if bar := _open.get():
        # Several outputs have no unit in common.
        several = units is not None and len(units) > 1
        bar.loss_name = f"{name} (scaled)" if several else name
        bar.loss_unit = 1.0 if units is None or several else float(units[0])


def report(
    stage: str | None = None,
    *,
    size: int | None = None,
    loss: float | Callable[[], float] | None = None,
    done: float = 0.0,
) -> None:
    """Update what is given. `done` is the finished share of the present part.

    A loss that takes work to compute should come as a function, which is called only for a bar.
    """
    if not (bar := _open.get()):
        return
    is_new, (start, end) = stage not in (None, bar.stage), bar.span
    bar.stage = stage or bar.stage
    if size is not None:
        bar.size = f"{size:,} {bar.size_name}{'s' * (size != 1)}"
    if loss is not None:
        bar.loss = f"{bar.loss_name} {bar.loss_unit * (loss() if callable(loss) else loss):.4g}"
    bar.draw(start + min(done, 1.0) * (end - start), at_once=is_new)


def counted[Item](results: Iterable[Item], tasks: Sequence[Any]) -> Iterator[Item]:
    """Yield the results of tasks that together make up the present part."""
    for number, result in enumerate(results, 1):
        report(done=number / len(tasks))
        yield result


def progress[Item](items: Iterable[Item], verbose: bool, label: str, total: int) -> Iterable[Item]:
    """Return the blocks of a prediction or a transform, behind a bar unless a fit has one."""
    return _tqdm(items, desc=label, total=total) if verbose and _open.get() is None else items
