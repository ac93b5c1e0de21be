"""Turns an action into a plan, as the policy directs."""

import os

from hands_daemon.commands import Commands, Launch
from hands_daemon.description import SHELL
from hands_daemon.device import Device
from hands_daemon.plan import Denied, Impossible, Plan
from hands_daemon.receipts import Receipts
from protos.hands_pb2 import Action, Result


class Planner:
    def __init__(self, device: Device, receipts: Receipts, commands: Commands) -> None:
        self._device, self._receipts, self._commands = device, receipts, commands

    def plan(self, action: Action, tainted: bool) -> Plan:
        if self._device.broken:
            raise Denied(self._device.broken)
        cwd = os.path.join(self._device.policy.roots[0], action.cwd)
        match action.WhichOneof("kind"):
            case "command":
                env = {n: os.environ[n] for n in ("PATH", "HOME", "LANG") if n in os.environ}
                argv = [SHELL, "-c", action.command.command]
                return Plan(Launch(argv, cwd, env, action.command.timeout_seconds))
            case "output":

                async def page() -> Result:
                    receipt = self._receipts.get(action.output.job)
                    offset = action.output.offset if action.output.HasField("offset") else None
                    return self._commands.page(receipt.spool if receipt else "", offset)

                return Plan(page, harmless=True)
        raise Impossible("This daemon does not know that action. Upgrade longarm-hands.")


def summary_of(action: Action) -> str:
    return f"{action.WhichOneof('kind')} {action.command.command}"
