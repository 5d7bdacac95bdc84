"""A continuous-time model's transitions as routines, each with the memory that it works in."""

from oedflow.engine.compiler import CompiledModel, compile_generic
from oedflow.engine.context import Context
from oedflow.engine.integration.adaptive import flow
from oedflow.engine.integration.linear import linear_flow, new_linear_workspace
from oedflow.engine.integration.status import Status
from oedflow.engine.integration.workspace import Routines, Workspace, new_workspace
from oedflow.engine.lanes import Routine


class Flows:
    """`columns` is 1 for the states alone, 1 + p with their tangent, and 1 + n + p with all their derivatives."""

    def __init__(self, compiled: CompiledModel, sizes: tuple[int, int, int, int], noisy: bool) -> None:
        self._compiled, self._sizes, self._noisy = compiled, sizes, noisy
        self._contexts: dict[object, Context] = {}

    def exact(self, columns: int) -> Routine:
        if columns not in self._contexts:
            routines = self._compiled.routine("dynamics"), self._compiled.routine("dynamics_derivatives")
            inputs = self._compiled.equations.inputs_in_matrices
            self._contexts[columns] = Context(
                new_linear_workspace(routines, self._sizes[:3], columns, self._noisy, inputs)
            )
        return compile_generic(linear_flow).address, self._contexts[columns].address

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
            name = "signal_switches" if max(watched, default=-1) >= self._sizes[0] else "rate_switches"
            switches, routine = getattr(self._compiled.equations, name), self._compiled.routine
            routines = Routines(
                routine("dynamics"),
                routine("dynamics_derivatives"),
                routine("rate_rounding"),
                routine(name) if switches else (0, 0),
                routine("output"),
            )
            self._contexts[key] = Context(new_workspace(routines, self._sizes, columns, tolerance, switches, watched))
        return self._contexts[key]
