"""Finds the roundings that do the most harm for the time that they save."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

from .roundings import Roundings

_WAYS = 4  # to split a group: as few trials as halving if one member does the harm, and fewer if many do
_LEAST_COST = 0.002  # of all the work: what a change between integers and floats takes


def sparing(
    roundings: Roundings,
    work: Mapping[str, float],
    harm: Callable[[Collection[str]], float],
    spared: set[str],
) -> Iterator[tuple[list[str], float]]:
    """Ever shorter lists of the nodes to run in integers, each with one more rounding spared, and its harm.

    `harm` gives the error that some roundings cause by themselves. Independent errors add as squares, so a
    group's bounds each member's. Only the group that may hold the best one to spare is split and measured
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

    nodes, avoided = roundings.in_integers(spared), 0.0
    harms = {tuple(roundings.made_by(nodes)): 1.0}
    while nodes:
        yield nodes, avoided
        running, made = set(nodes), set(roundings.made_by(nodes))
        while True:
            group = max(harms, key=merit)
            avoided = harms.pop(group)
            left = tuple(each for each in group if each in made)
            if len(group) == len(left) == 1:
                break
            size = math.ceil(len(left) / _WAYS) or 1
            parts = [left[i : i + size] for i in range(0, len(left), size)]
            harms |= {part: harm(part) for part in parts}
        spared = spared | set(group)
        nodes = roundings.in_integers(spared)
