"""Things that are joined into sets, pair by pair."""

from collections.abc import Iterable


class DisjointSets:
    """The numbers below `count`. A set goes by its lowest member."""

    def __init__(self, count: int, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self._leader = list(range(count))
        for one, other in pairs:
            self.join(one, other)

    def find(self, member: int) -> int:
        leader = self._leader
        while leader[member] != member:
            leader[member] = member = leader[leader[member]]
        return member

    def join(self, one: int, other: int) -> None:
        low, high = sorted((self.find(one), self.find(other)))
        self._leader[high] = low

    def leaders(self) -> list[int]:
        return [self.find(member) for member in range(len(self._leader))]
