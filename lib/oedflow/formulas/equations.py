"""All of a model's formulas in one graph, and the rows that each of its compiled functions writes.

The variables are the states, the channels and the parameters, in that order.
"""

from collections.abc import Mapping
from functools import cached_property

from oedflow.formulas.channels import DURATION, ELAPSED, KICK, Channels, level
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.derivatives import gradient, rounding_errors
from oedflow.formulas.evaluation import graph_of
from oedflow.formulas.graph import Node
from oedflow.formulas.singularities import denominators, singularities
from oedflow.formulas.switches import Kind, Switch, switches
from oedflow.formulas.syntax import Tree, substitute

_SMALLEST_COUNT_VARIANCE = 1e-12


class Equations:
    """`initial`, `dynamics` and `output` are laws: each quantity's mean, and then each one's standard deviation."""

    def __init__(self, spec: ModelSpec, root_widths: Mapping[Tree, float]) -> None:
        self._spec, self.channels = spec, Channels(spec)
        self.graph = graph = graph_of(spec, [*spec.states, *self.channels.names, *spec.parameters])
        graph.root_widths = root_widths
        n, m, p = len(spec.states), len(self.channels.names), len(spec.parameters)
        self.states, self.inputs, self.parameters = range(n), range(n, n + m), range(n + m, n + m + p)
        self.shifts = [graph.of(shift) for shift in spec.shifts]

        states, outputs = spec.states.values(), spec.outputs.values()
        self.initial = self._nodes([state.initial for state in states] + [state.initial_sd for state in states])
        self.dynamics = self._step() if states else []
        self.output, self.output_between = self._outputs(within_step=False), self._outputs(within_step=True)
        self._counts = {j: output.probability for j, output in enumerate(outputs) if output.is_count}
        self._with_derivatives: dict[str, list[Node]] = {}

    def rows(self, function: str) -> list[Node]:
        """In the layout that `oedflow.engine.lanes` describes, or for the integrator's own functions below."""
        match function:
            case "initial":
                return self.with_derivatives("initial")
            case "dynamics":
                return self.dynamics
            case "dynamics_derivatives":
                return self.with_derivatives("dynamics")
            case "output":
                return self._output_values()
            case "output_between":
                return self.output_between
            case "output_derivatives":
                return self._output_values() + self.with_derivatives("output")[len(self.output) :]
            case "rate_rounding":
                errors = rounding_errors(self.graph, self._rates)
                return [errors[rate] for rate in self._rates]
        return self._follow(getattr(self, function))

    def with_derivatives(self, law: str) -> list[Node]:
        """The law, and then its derivatives by each state and each parameter."""
        if law not in self._with_derivatives:
            nodes = getattr(self, law)
            gradients = [gradient(self.graph, node, [*self.states, *self.parameters]) for node in nodes]
            self._with_derivatives[law] = nodes + [*column for column in zip(*gradients, strict=True)]
        return self._with_derivatives[law]

    def divides(self, law: str) -> bool:
        """By anything but a constant."""
        return any(self.graph.variables[node] for node in denominators(self.graph, getattr(self, law)))

    @cached_property
    def rate_switches(self) -> list[Switch]:
        return switches(self.graph, self._rates, self._moves)

    @cached_property
    def signal_switches(self) -> list[Switch]:
        """Those of the outputs too, for following them between samples."""
        of_outputs = switches(self.graph, self.output_between[: len(self.output) // 2], self._moves)
        passable = [s._replace(kind=Kind.KINK) if s.kind in (Kind.JUMP, Kind.POLE) else s for s in of_outputs]
        return list(dict.fromkeys(self.rate_switches + passable))

    @cached_property
    def jumps(self) -> list[Node]:
        """Quantities at whose zero a formula jumps. A jump that the inputs alone decide needs no derivative."""

        def matters(node: Node) -> bool:
            own = self.graph.variables[node]
            return self._moves(node) or not (own.isdisjoint(self.inputs) or own.isdisjoint(self.parameters))

        return singularities(self.graph, self.dynamics + self.output, matters).jumps

    @cached_property
    def inputs_in_matrices(self) -> list[int]:
        """The rows of the inputs on which the dynamics' Jacobian or their noise depends."""
        slopes = [*gradient(self.graph, rate, self.states) for rate in self._rates]
        used = set().union(*(self.graph.variables[node] for node in slopes + self.dynamics[len(self.states) :]))
        return [row for row in self.inputs if row in used]

    @property
    def _rates(self) -> list[Node]:
        return self.dynamics[: len(self.states)]

    def _moves(self, node: Node) -> bool:
        return not self.graph.variables[node].isdisjoint([*self.states, self.channels.row(ELAPSED)])

    def _nodes(self, texts: list[str], within_step: bool = False) -> list[Node]:
        ramps = self.channels.ramps(within_step)
        return [self.graph.of(substitute(self._spec.expand(text), ramps)) for text in texts]

    def _outputs(self, within_step: bool) -> list[Node]:
        """Within a step a median stays as it is, since its logarithm cannot be interpolated from 0."""
        spec, outputs = self._spec, self._spec.outputs.values()
        centres = [out.median if out.median and within_step else out.centre for out in outputs]
        law = self._nodes(centres + [out.spread or "1" for out in outputs], within_step)
        for name in spec.unknown_noises if spec.states else ():
            law[len(outputs) + list(spec.outputs).index(name)] = self.graph.of(level(name))
        return law

    def _step(self) -> list[Node]:
        """The rates in pseudo-time or the next states, with the doses, and then the noise."""
        graph, spec, states = self.graph, self._spec, self._spec.states.values()
        length = graph.of(self.channels.length)
        for shift in self.shifts:  # A negative one would act before its cause, and is undefined.
            length = graph.where(graph.negate(shift), graph.apply("log", graph.constant(-1)), length)
        given = dict.fromkeys(spec.states, graph.zero)
        for name, entry in spec.inputs.items():
            if entry.dose:
                fraction, duration = self._nodes([entry.fraction or "1", entry.duration or "1"])
                share = graph.divide(length, duration) if entry.duration else graph.one
                given[entry.dose] = graph.add(given[entry.dose], graph.multiply(graph.of(name), fraction, share))
        moves = self._nodes([state.next or state.rate or "" for state in states], within_step=True)
        means = [
            graph.add(graph.multiply(length, move), dose)
            if spec.is_continuous
            else graph.where(length, move, graph.add(graph.of(name), dose))
            for move, (name, dose) in zip(moves, given.items(), strict=True)
        ]
        kick = graph.of(KICK if KICK in self.channels.names else DURATION)
        return means + [graph.multiply(kick, noise) for noise in self._nodes([state.noise for state in states])]

    def _output_values(self) -> list[Node]:
        """A count's spread follows from its mean, so it has no derivative of its own to be counted twice."""
        graph, values = self.graph, list(self.output)
        for j, probability in self._counts.items():
            failing = self._nodes([f"1 - ({probability})" if probability else "1"])
            variance = graph.add(graph.multiply(values[j], *failing), graph.constant(_SMALLEST_COUNT_VARIANCE))
            values[len(values) // 2 + j] = graph.apply("sqrt", variance)
        return values

    def _follow(self, followed: list[Switch]) -> list[Node]:
        """Each switch's argument, then its speed, then its rounding. The frame has the rates in further rows."""
        graph, arguments = self.graph, [switch.argument for switch in followed]
        rates = [graph.variable(self.parameters.stop + i) for i in self.states]
        moving = [*self.states, *[self.channels.row(ELAPSED)] * (ELAPSED in self.channels.names)]
        speeds = [
            graph.add(*map(graph.multiply, gradient(graph, node, moving), [*rates, graph.one], strict=False))
            for node in arguments
        ]
        errors = rounding_errors(graph, arguments)
        sizes = [errors[s.argument] if s.kind <= Kind.JUMP else graph.zero for s in followed]
        return arguments + speeds + sizes
