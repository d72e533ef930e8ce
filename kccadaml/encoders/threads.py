"""How many threads an encoder may use, whatever the limits on BLAS."""

_count: int | None = None


def use_threads(count: int | None) -> None:
    """With None, torch or ONNX Runtime chooses the number."""
    global _count
    _count = count


def thread_count() -> int | None:
    return _count
