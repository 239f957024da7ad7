"""Index arithmetic for row-major shapes."""

from collections.abc import Iterable, Sequence

from .size import Shape, Size, product, symbol


def numbered(prefix: str, count: int) -> Shape:
    """The symbols `prefix0`, `prefix1`, ..."""
    return tuple(symbol(f"{prefix}{n}") for n in range(count))


def linearize(indices: Sequence[Size], shape: Sequence[Size]) -> Size:
    position: Size = 0
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return position


def delinearize(position: Size, shape: Sequence[Size]) -> Shape:
    """The indices of an element, given a position that is within the shape."""
    indices: list[Size] = []
    for axis, extent in enumerate(shape):
        index = position // product(shape[axis + 1 :])
        indices.append(index if extent != 1 and product(shape[:axis]) == 1 else index % extent)
    return tuple(indices)


def indices_in(position: Size, loops: Iterable[tuple[str, Size]]) -> dict[str, Size]:
    """The same for loops that are flattened, by their names."""
    extents = dict(loops)
    return dict(zip(extents, delinearize(position, list(extents.values())), strict=True))


def reshape_indices(indices: Sequence[Size], shape: Shape, source: Shape) -> Shape:
    """Where an element of a reshaped tensor is in its source.

    Runs of axes with equal products map to each other, which keeps the divisions few.
    """
    ends = {product(source[:end]): end for end in range(len(source) + 1)}
    result: list[Size] = []
    start = 0
    for stop in range(len(shape) + 1):
        end = len(source) if stop == len(shape) else ends.get(product(shape[:stop]), -1)
        if end > len(result):
            position = linearize(indices[start:stop], shape[start:stop])
            result += delinearize(position, source[len(result) : end])
            start = stop
    return tuple(result)
