import asyncio
import os

import pytest

from hands_daemon.actions.results import MAX_TEXT_BYTES
from hands_daemon.actions.shells import LOST, Shells
from protos.hands_pb2 import Shell
from tests.support.machine import end_processes_in, processes_in, require
from tests.support.waiting import eventually


@pytest.fixture
async def shell(tmp_path):
    """Makes a set of shells, and returns the function that runs a command in it."""
    made = []

    def shell(program="bash", **limits):
        shells = Shells(require(program), **limits)
        made.append(shells)

        def run(command, handle="one", confinement="loose", folder=tmp_path, **fields):
            def confine(argv, _):
                return ["env", f"WALL={confinement}", *argv], {"PATH": os.environ["PATH"]}

            request = Shell(handle=handle, command=command, **fields)
            return shells.run(request, str(folder), confine, confinement)

        return run

    yield shell
    for shells in made:
        await shells.close()
    try:
        await eventually(lambda: not processes_in(tmp_path), "closing has ended every process")
    finally:
        end_processes_in(tmp_path)


@pytest.mark.parametrize("program", ["bash", "sh"])
async def test_state_lasts_from_one_command_to_the_next(shell, program):
    run = shell(program)
    await run('mkdir deep; cd deep; word="it\'s"; greet() { printf \'%s\' "$word $1"; }')
    result = await run("greet ${PWD##*/}; echo ! >&2; (exit 3)", used_before=True)
    assert (result.text, result.exit_code, result.is_error) == ("it's deep!\n", 3, False)
    assert (await run("echo $word", handle="two")).text == "\n"


@pytest.mark.parametrize(
    "command",
    [
        "if then",
        "echo 'open",
        'echo "$(open',
        "cat <<END\nopen",
        "cat; read line",
        "exec >/dev/null 2>&1 </dev/zero 9>&-",
        "printf() { :; }; eval() { :; }; PATH=",
        "sleep 600 &",
        "# only a comment",
        "",
    ],
)
async def test_an_awkward_command_leaves_the_shell_usable(shell, command):
    run = shell()
    await run("kept=yes")
    assert (await run(command)).HasField("exit_code")
    assert (await run("echo $kept", used_before=True)).text == "yes\n"


async def test_exit_ends_the_shell_and_the_next_result_says_so(shell):
    run = shell()
    result = await run("kept=yes; sleep 600 & echo bye; exit 7")
    assert result.exit_code == 7 and result.text.startswith("bye\n") and "exited" in result.text
    assert (await run("echo [$kept]", used_before=True)).text == f"{LOST}\n[]\n"


async def test_long_output_keeps_its_head_and_tail(shell):
    run = shell()
    result = await run("echo first; head -c 5000000 /dev/zero | tr '\\0' '\\377'; echo last")
    assert result.text.startswith("first\n") and result.text.endswith("last\n")
    assert result.truncated and result.output_bytes == 5_000_011
    assert len(result.text.encode()) <= MAX_TEXT_BYTES


async def test_a_timeout_ends_everything_that_the_shell_ran(shell, tmp_path):
    run = shell()
    await run("set -m; trap '' TERM; sleep 600 &")
    result = await run("sleep 600", timeout_seconds=1)
    assert result.is_error and "Stopped after 1 s" in result.text
    await eventually(lambda: not processes_in(tmp_path))


async def test_cancelling_ends_the_shell_and_the_next_in_line_gets_a_new_one(shell, tmp_path):
    run = shell()
    first = asyncio.create_task(run("touch began; sleep 600"))
    second = asyncio.create_task(run("echo next", used_before=True))
    await eventually((tmp_path / "began").exists)
    assert not second.done()
    first.cancel()
    assert (await second).text == f"{LOST}\nnext\n" and first.cancelled()


@pytest.mark.parametrize("turns", range(1, 7))
async def test_cancelling_while_the_shell_starts_leaves_nothing_behind(shell, turns):
    run = shell()
    starting = asyncio.create_task(run("sleep 600"))
    for _ in range(turns):
        await asyncio.sleep(0)
    starting.cancel()
    assert (await run("echo next")).text == "next\n"


async def test_a_shell_is_never_used_under_another_confinement(shell):
    run = shell()
    await run("kept=yes")
    result = await run("echo $WALL $kept", confinement="tight", used_before=True)
    assert result.text == f"{LOST}\ntight\n"


async def test_an_idle_shell_is_ended(shell, tmp_path):
    run = shell(idle_seconds=0.05)
    await run("true")
    await eventually(lambda: not processes_in(tmp_path))
    assert (await run("true", used_before=True)).text == LOST


async def test_at_the_limit_the_longest_unused_shell_goes_but_never_a_busy_one(shell, tmp_path):
    run = shell(limit=2)
    for handle in "abac":
        await run("true", handle)
    assert (await run("true", "a", used_before=True)).text == ""
    assert (await run("true", "b", used_before=True)).text == LOST

    busy = [asyncio.create_task(run(f"touch {name}; sleep 600", name)) for name in "ab"]
    await eventually(lambda: len(os.listdir(tmp_path)) == 2)
    assert "busy" in (await run("true", "c")).text
    for task in busy:
        task.cancel()
    await asyncio.wait(busy)


async def test_what_cannot_start_is_a_result(shell, tmp_path):
    run = shell()
    assert "gone: No such file" in (await run("true", folder=tmp_path / "gone")).text
    assert "NUL" in (await run("echo \0")).text
