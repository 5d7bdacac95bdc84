"""The entry point. Each command imports what it needs when it runs, so that start-up stays quick."""

from typing import Any

import click

from oedflow.cli.init import init
from oedflow.cli.run import run
from oedflow.cli.simulate import simulate
from oedflow.cli.tables import fit, propose, score, validate
from oedflow.errors import UserError


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(str(error)) from None


@click.group(cls=_Commands, commands=[init, run, score, fit, validate, propose, simulate])
@click.version_option(package_name="oedflow")
def main() -> None:
    """Design the most informative experiment for a model, and fit its measurements."""
