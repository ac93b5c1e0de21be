"""The `longarm` command. A command's module is imported only when that command runs."""

import inspect
import sys
from collections.abc import Coroutine
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from brain.cli.errors import explain
from brain.cli.terminal import note, say

# Name, where it is in this package, summary. It is a function, or a `group()` of them. A function
# may be async, and may return an exit code.
COMMANDS = {
    "ask": ("ask:ask", "Ask for one thing and stream the answer."),
    "chat": ("chat:chat", "Talk with the agent."),
    "console": ("console:console", "Print a link that signs you in to the console."),
    "run": ("run:run", "Run a command on a device, with no model."),
    "demo": ("demo.story:demo", "Watch a task survive a lost device and a killed brain."),
    "up": ("server:up", "Run everything on this machine."),
    "down": ("down:down", "Stop what `up` started, losing nothing."),
    "serve": ("server:serve", "Run one replica."),
    "migrate": ("server:migrate", "Apply pending database migrations."),
    "backup": ("backups:backup", "Write everything to one file."),
    "restore": ("backups:restore", "Load a backup, and pause what might be repeated."),
    "recover": ("backups:recover", "Pause what might be repeated after another kind of restore."),
    "rotate-key": ("backups:rotate_key", "Encrypt what is stored under a new secret key."),
    "devices": ("devices:devices", "Pair, list and revoke devices."),
    "tasks": ("tasks:tasks", "List, show and stop the agent's tasks."),
    "triggers": ("triggers:triggers", "See what came in and where it went, or send something."),
    "replies": ("triggers:replies", "List what the agent has said."),
    "schedules": ("schedules:schedules", "Have the agent do something later, or regularly."),
    "rules": ("memory:rules", "Tell the Router how to treat each kind of trigger."),
    "notes": ("memory:notes", "Read and edit what the Router keeps in mind."),
    "changes": ("memory:changes", "List and undo changes to rules and notes."),
    "sessions": ("sessions:sessions", "List, show, follow, fork and replay sessions."),
    "resume": ("sessions:resume", "Release paused sessions."),
    "jobs": ("jobs:jobs", "List, show and cancel jobs."),
    "approvals": ("approvals:approvals", "Approve or deny what devices ask about."),
    "keys": ("keys:keys", "Make the key that signs approvals."),
    "tokens": ("tokens:tokens", "Make, list and revoke API tokens."),
    "usage": ("usage:usage", "Show tokens, cache hits and cost."),
    "doctor": ("doctor:doctor", "Check the set-up, and give a fix for each fault."),
    "watchdog": ("watchdog:watchdog", "Watch from outside, raise the alarm, and answer for it."),
}


class _Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        place, summary = COMMANDS[cmd_name]
        module, name = place.split(":")
        found = getattr(import_module(f"{__name__}.{module}"), name)
        app = typer.Typer(rich_markup_mode=None)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=cmd_name, help=summary)
        else:
            app.command(cmd_name, help=f"{summary}\n\n{inspect.getdoc(found)}")(found)
        return typer.main.get_group(app).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


root = _Root(
    name="longarm",
    help="One always-on agent that works on your own machines, even the ones that are asleep.",
    commands=dict.fromkeys(COMMANDS, TyperGroup()),  # for suggestions after a typing error
    epilog="`longarm --version` prints the version.",
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def run(arguments: list[str]) -> int:
    """Returns the exit code."""
    if arguments == ["--version"]:
        from importlib.metadata import version

        say(f"longarm {version('longarm')}")
        return 0
    try:
        result = root.main(arguments or ["--help"], "longarm", standalone_mode=False)
        if isinstance(result, Coroutine):
            import asyncio

            result = asyncio.run(result)
        sys.stdout.flush()
        return int(result or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `longarm jobs | head`
        sys.stdout = sys.stderr  # or the interpreter would flush again at exit
        return 141
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "longarm"
        note(f"{error.format_message()}\nSee `{command} --help`.")
        return error.exit_code
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        note(message)
        return 1


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))
