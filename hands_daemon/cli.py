"""The `longarm-hands` command. Each subcommand imports only what it needs."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from hands_daemon.failure import HandsError
from hands_daemon.home import default_home

app = typer.Typer(
    help="Lets Longarm work on this machine, within a policy that you set here.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def pair(
    token: Annotated[str, typer.Argument(help="From `longarm devices pair NAME`.")],
    root: Annotated[
        list[Path] | None, typer.Option(help="A folder to work in; the first is the default.")
    ] = None,
    trust: Annotated[
        str | None, typer.Option(help="read-only, workspace (the default) or full.")
    ] = None,
    approver: Annotated[
        list[str] | None, typer.Option(help="A public key from `longarm keys new`, to pin.")
    ] = None,
) -> None:
    """Pair this machine with a server."""
    from hands_daemon import pairing

    identity = pairing.pair(default_home(), token, root or [], trust, approver or [])
    print(f"Paired as {identity.name}. Commands are not yet confined.")


@app.command()
def run() -> None:
    """Run the daemon in the foreground."""
    from hands_daemon import daemon

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    logging.getLogger("hands_daemon").setLevel(logging.INFO)
    daemon.run(default_home())


def main() -> None:
    try:
        app(prog_name="longarm-hands")
    except HandsError as error:
        sys.exit(f"longarm-hands: {error}")
    except OSError as error:
        sys.exit(f"longarm-hands: {error}. Check that path's permissions and its disk's space.")
