"""`longarm jobs`."""

import sys
from typing import Annotated

import typer

from brain.cli.connection import connect
from brain.cli.listing import AsJson, Last, group, say_json, show_list, show_table
from brain.cli.terminal import note, say
from brain.failure import Failure
from brain.schemas import Job

jobs = group()


@jobs.command("list")
async def list_(
    device: Annotated[str | None, typer.Option(help="Only this device's.")] = None,
    open: Annotated[bool, typer.Option("--open", help="Only those not yet ended.")] = False,
    last: Last = 50,
    as_json: AsJson = False,
) -> None:
    """List jobs, oldest first."""
    async with connect() as connection:
        items = [job async for job in connection.client.jobs(device=device, open=open, last=last)]
    show_list(
        items,
        {
            "ID": lambda job: job.id,
            "CREATED": lambda job: job.created_at,
            "DEVICE": lambda job: job.device,
            "STATE": _state,
            "ACTION": lambda job: job.label,
        },
        as_json,
        "There are no jobs.",
    )


@jobs.command()
async def show(id: str, as_json: AsJson = False) -> None:
    """Show a job and its output."""
    async with connect() as connection:
        job = await connection.client.job(id)
    if as_json:
        say_json(job.model_dump(mode="json"), indent=2)
        return
    facts = {
        "action": job.label,
        "device": job.device,
        "state": _state(job),
        "session": job.session,
        "lane": job.lane,
        "approval": job.approval,
        "created": job.created_at,
        "ended": job.ended_at,
    }
    show_table([fact for fact in facts.items() if fact[1]])
    if job.output:
        say(f"\n{job.output.rstrip()}")


@jobs.command()
async def wait(id: str) -> int:
    """Wait for a job to end, print its output and exit with its code."""
    async with connect("stack") as connection:
        return show_outcome(await connection.client.finished(id))


@jobs.command()
async def cancel(id: str) -> None:
    """Keep a job from starting, or end it and its processes."""
    async with connect() as connection:
        await connection.client.cancel_job(id)
        job = await connection.client.job(id, wait=2)
    note(f"The job is {_state(job)}." if job.ended_at else f"It ends when {job.device} answers.")


def show_outcome(job: Job) -> int:
    """Prints an ended job's output and returns its exit code. Raises Failure if it has none."""
    if job.state == "done" and job.exit_code is not None:
        is_mid_line = job.output[-1:] not in ("", "\n")
        say(job.output, end="\n" if is_mid_line and sys.stdout.isatty() else "")
        if job.truncated:
            note(f"The middle of {job.output_bytes:,} bytes of output is left out.")
        return job.exit_code if job.exit_code >= 0 else 128 - job.exit_code
    outcome = "failed" if job.state == "done" else f"is {job.state}"
    if job.output_bytes:
        say(job.output.rstrip())
        raise Failure(f"Job {job.id} {outcome}.")
    raise Failure(f"Job {job.id} {outcome}. {job.output}".strip())


def _state(job: Job) -> str:
    return f"{job.state} (exit {job.exit_code})" if job.exit_code else job.state
