"""Refuse work that would run on and on, or exhaust the memory.

Each limit is named beside the code whose cost it bounds, and stated in `doc/limits.rst`.
"""

# No time is spent on asking the system whether so few bytes fit.
_SMALL_BYTES = 1 << 26


def check_limit(count: int, limit: int, cause: str, cure: str) -> None:
    """Refuse a count above its limit. `cause` says what is counted, with {} for the count."""
    if count > limit:
        raise ValueError(f"{cause.format(f'{count:,}')}, and the limit is {limit:,}. {cure}")


def check_memory(n_bytes: int, what: str, cure: str) -> None:
    """Refuse memory that the system would grant, and then fail to provide."""
    if n_bytes > _SMALL_BYTES:
        import psutil  # Here, to keep `import skgreedy` quick.

        if n_bytes > (free := psutil.virtual_memory().available):
            raise MemoryError(
                f"{what} needs {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {cure}"
            )
