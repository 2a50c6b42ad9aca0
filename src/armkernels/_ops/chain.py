"""Consecutive convolutions and pools as one step, which runs them depth first."""

from collections.abc import Sequence

from .._checks.arrays import Shape
from .._planner.chains import ChainBlocking, Link, fit_chain
from .._program import Operands, Order, Step, View
from .operation import Lowering, Operation
from .windows import Sliding, images_of


class Chain(Operation, eq=False):
    """Its inputs are the first link's `x`, and then the links' residuals."""

    links: tuple[Sliding, ...]
    shapes: tuple[Shape, ...]  # of each link's result
    has_residual: tuple[bool, ...]
    blocking: ChainBlocking

    @property
    def name(self) -> str:  # type: ignore[override]
        return "+".join(link.name for link in self.links)

    def shape(self, *shapes: Shape) -> Shape:
        return self.shapes[-1]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return self.links[-1].order(inputs, shape)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        machine, residuals = into.machine(output), iter(inputs[1:])
        # These views get no memory. They only describe the images between the links.
        between = [View.new(shape, output.dtype, self.order(inputs, shape)) for shape in self.shapes[:-1]]
        ends = zip([inputs[0], *between], [*between, output], self.has_residual, strict=True)
        all_sites, links = [], []
        for link, (source, result, adds) in zip(self.links, ends, strict=True):
            sites = link.sites(into, [source, next(residuals)] if adds else [source], result)
            assert sites.input and sites.output
            problem = link.problem(images_of(sites.input), images_of(sites.output))
            all_sites.append(
                sites._replace(
                    input=sites.input if source is inputs[0] else None,
                    output=sites.output if result is output else None,
                )
            )
            links.append(Link(problem, link.method(problem)))
        blocking, all_blocks = fit_chain(tuple(links), self.blocking, machine)
        steps = tuple(
            operation.step(link.problem, blocks, sites, machine)
            for operation, link, blocks, sites in zip(self.links, links, all_blocks, all_sites, strict=True)
        )
        algorithm = "+".join(step.algorithm for step in steps)
        plan = {"links": len(steps), **blocking.blocks._asdict()}
        into.add(
            Step(
                "chain",
                plan,
                Operands(),
                blocking.threads,
                machine.element,
                algorithm=algorithm,
                links=steps,
            )
        )
