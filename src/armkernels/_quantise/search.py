"""Finds the roundings that do the most harm for the time that they save."""

from collections.abc import Callable, Collection, Iterator, Mapping

from .roundings import Roundings

_LEAST_COST = 0.002  # of all the work: what a change between integers and floats takes


def sparing(
    roundings: Roundings,
    work: Mapping[str, float],
    harm: Callable[[Collection[str]], float],
    spared: set[str],
) -> Iterator[list[str]]:
    """Ever shorter lists of the nodes to run in integers, each with one more rounding spared.

    `harm` gives the error that some roundings cause by themselves. Independent errors add as squares, so a
    group's bounds each member's. Only the group that may hold the best one to spare is halved and measured
    again, and the many harmless roundings are never tried singly.
    """
    total = sum(work.values())
    users: dict[str, list[str]] = {}
    for name in roundings.layers:
        for rounding in roundings.of_node[name]:
            users.setdefault(rounding, []).append(name)

    def merit(group: tuple[str, ...]) -> float:
        cost = min(sum(work[name] for name in users.get(each, ()) if name in running) for each in group)
        return harms[group] ** 2 / (cost / total + _LEAST_COST)

    nodes = roundings.in_integers(spared)
    harms = {tuple(roundings.made_by(nodes)): 1.0}
    while nodes:
        yield nodes
        running, made = set(nodes), set(roundings.made_by(nodes))
        while True:
            group = max(harms, key=merit)
            del harms[group]
            left = tuple(each for each in group if each in made)
            if len(group) == len(left) == 1:
                break
            middle = len(left) // 2
            harms |= {half: harm(half) for half in (left[:middle], left[middle:]) if half}
        spared = spared | set(group)
        nodes = roundings.in_integers(spared)
