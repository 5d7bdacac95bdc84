"""A continuous-time model's transitions as routines, each with the memory that it works in."""

import numpy as np

from oedflow.engine.compiler import CompiledModel, compile_generic
from oedflow.engine.context import Context
from oedflow.engine.integration.adaptive import flow
from oedflow.engine.integration.linear import linear_flow, new_linear_workspace
from oedflow.engine.integration.split import SplitWorkspace, split_flow
from oedflow.engine.integration.status import Status
from oedflow.engine.integration.workspace import FrameShape, Routines, Workspace, new_workspace
from oedflow.engine.lanes import Routine, aligned_rows
from oedflow.formulas.channels import DURATION, ELAPSED, KICK


class Flows:
    """`columns` is 1 for the states alone, 1 + p with their tangent, and 1 + n + p with all their derivatives."""

    def __init__(self, compiled: CompiledModel) -> None:
        self._compiled, self._channels = compiled, compiled.channels
        channels, spec = self._channels, self._channels.spec
        movers = [DURATION, *channels.of_shifts, *(name for name, entry in spec.inputs.items() if entry.dose)]
        sizes = len(spec.states), len(channels.names), len(spec.parameters), len(spec.outputs)
        self._layout = FrameShape(sizes, channels.row(ELAPSED), [channels.row(name) for name in movers])
        self._contexts: dict[object, Context] = {}
        self._splits: dict[object, Context] = {}

    def best(self, columns: int, tolerance: float) -> Routine:
        """With as much of it exact as the model allows."""
        spec = self._channels.spec
        has_exact_noise = spec.has_process_noise and not spec.needs_substeps
        if not (spec.is_integrated or (has_exact_noise and spec.shifts)):
            return self._exact(columns, has_exact_noise)
        mean = self.adaptive(columns, tolerance) if spec.is_integrated else self._exact(columns, False)
        return self._split(mean, columns) if has_exact_noise else mean

    def _exact(self, columns: int, noisy: bool) -> Routine:
        if (key := (columns, noisy)) not in self._contexts:
            routines = self._compiled.routine("dynamics"), self._compiled.routine("dynamics_derivatives")
            keyed = self._compiled.equations.inputs_in_matrices
            self._contexts[key] = Context(new_linear_workspace(routines, self._layout, columns, noisy, keyed))
        return compile_generic(linear_flow).address, self._contexts[key].address

    def _split(self, mean: Routine, columns: int) -> Routine:
        if mean not in self._splits:
            (n, m, p, _), row = self._layout.sizes, self._channels.row
            rows = row(DURATION), row(KICK), np.array([*map(row, self._channels.of_shifts)], dtype=np.int64)
            memory = aligned_rows(n + m + p), aligned_rows(1 + n + p, 2, n)
            self._splits[mean] = Context(SplitWorkspace(mean, self._exact(columns, True), *rows, *memory, columns))
        return compile_generic(split_flow).address, self._splits[mean].address

    def adaptive(self, columns: int, tolerance: float, watched: tuple[int, ...] = ()) -> Routine:
        """The extremes of the `watched` signals follow the states' MEAN and SD in the result."""
        return compile_generic(flow).address, self._context(columns, tolerance, watched).address

    def failure(self, columns: int, tolerance: float) -> Workspace | None:
        space: Workspace = self._context(columns, tolerance, ()).content
        return space if space.course.status[0] > Status.DONE else None

    @property
    def work(self) -> float:
        """About how many slopes have been evaluated, which is the same on every machine."""
        return float(sum(context.content.work[0] for context in self._contexts.values()))

    def _context(self, columns: int, tolerance: float, watched: tuple[int, ...]) -> Context:
        if (key := (columns, tolerance, watched)) not in self._contexts:
            name = "signal_switches" if max(watched, default=-1) >= self._layout.sizes[0] else "rate_switches"
            equations, routine = self._compiled.equations, self._compiled.routine
            switches = getattr(equations, name)
            routines = Routines(
                routine("dynamics"),
                routine("dynamics_derivatives"),
                routine("rate_rounding"),
                routine(name) if switches else (0, 0),
                routine("output_between" if watched and equations.output_between != equations.output else "output"),
            )
            self._contexts[key] = Context(new_workspace(routines, self._layout, columns, tolerance, switches, watched))
        return self._contexts[key]
