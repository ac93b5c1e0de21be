"""Where work goes when a command is typed on the machine that is also the device `local`."""

from pathlib import Path

from brain.cli.connection import Connection
from brain.cli.prompts import confirm, is_interactive
from brain.cli.terminal import note
from brain.embedded.home import LOCAL
from brain.failure import Failure
from hands_daemon import policy_file


async def choose(connection: Connection, device: str | None) -> tuple[str | None, str | None]:
    """The device and the working folder. None leaves either to the server."""
    if device == "":  # as from a variable that is not set, which must not mean this machine
        raise Failure("The device's name is empty. `longarm devices` lists them.")
    named = device or connection.settings.default_device or LOCAL
    if not (connection.is_local and named == LOCAL and await connection.client.device(LOCAL)):
        return device, None
    here, hands = Path.cwd(), connection.home.hands
    policy = policy_file.read_policy(hands)
    if policy.trust == "workspace" and not any(map(here.is_relative_to, policy.roots)):
        if is_interactive() and await confirm(f"Let Longarm change files in {here} from now on?"):
            policy_file.add_root(hands, here)
        else:
            note(f"{here} is not a root of {LOCAL}, so changes there need approval.")
    return LOCAL, str(here)
