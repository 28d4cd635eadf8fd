"""Tells running out of memory, on any device, from other failures."""

# Only CUDA's allocator has an exception of its own, and naming its class would import torch.
_SIGNS = ("outofmemory", "out of memory", "allocate memory", "alloc_failed")


def is_out_of_memory(error: BaseException) -> bool:
    text = f"{type(error).__name__} {error}".lower()
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | OSError) and any(sign in text for sign in _SIGNS)
    )
