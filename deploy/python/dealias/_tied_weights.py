"""Which weights share bytes. `compile` hands on only the graph, where they are separate inputs."""

import collections
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """Where a tensor lies in its storage, in elements of `width` bytes."""

    name: str
    storage: Hashable
    offset: int
    sizes: Sequence[int]
    strides: Sequence[int]
    width: int = 1

    def extent(self, period: int = 0) -> tuple[int, int]:
        """Its first byte and the one after its last, with addresses taken modulo `period`."""
        start, *strides = (n * self.width for n in (self.offset, *self.strides))
        if period:
            start, strides = start % period, [stride % period for stride in strides]
        reach = sum((size - 1) * stride for size, stride in zip(self.sizes, strides, strict=False))
        return start, start + reach + self.width


def shared_names(placements: Iterable[Placement]) -> list[str]:
    storages = collections.defaultdict(list)
    for placement in placements:
        if 0 not in placement.sizes:
            storages[placement.storage].append(placement)
    groups = (group for storage in storages.values() for group in _overlapping(storage))
    return [p.name for group in groups if len(group) > 1 and not _interleave(group) for p in group]


def _overlapping(placements: list[Placement]) -> Iterator[list[Placement]]:
    group: list[Placement] = []
    reached = 0
    for placement in sorted(placements, key=Placement.extent):
        start, end = placement.extent()
        if start >= reached:
            yield group
            group = []
        group.append(placement)
        reached = max(reached, end)
    yield group


def _interleave(group: list[Placement]) -> bool:
    """Columns of one matrix span the same bytes and share none: modulo a stride, they lie apart."""
    for period in (stride * group[0].width for stride in group[0].strides):
        extents = [*sorted(placement.extent(period) for placement in group), (period, period)]
        if all(a[1] <= b[0] for a, b in itertools.pairwise(extents)):
            return True
    return False
