"""Progress bars for `verbose=True`."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(
    items: Iterable[Item], verbose: bool, label: str, total: int | None = None
) -> Iterable[Item]:
    """Return `items`, behind a progress bar if `verbose`."""
    if not verbose:
        return items
    from tqdm.auto import tqdm  # Here, to keep `import skgreedy` quick.

    return tqdm(items, desc=label, total=total)
