"""Routes for jobs."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from brain import schemas
from brain.api.context import After, Limit, Newest, Reader, User, create_once
from protos import hands_pb2 as pb
from session_store import jobs, topics
from session_store.database import Tx
from session_store.ids import new_id
from session_store.values import label

POLL_SECONDS = 1.0

router = APIRouter(tags=["jobs"])


def _view(job: jobs.Job) -> schemas.Job:
    return schemas.Job(
        **{name: getattr(job, name) for name in job.__slots__},
        **job.result.model_dump(include={"exit_code", "output_bytes", "truncated", "is_error"}),
        output=job.result.text,
        approval=jobs.approval_id(job.id, job.state, job.delivery),
    )


@router.post("/devices/{name}/jobs", status_code=202, response_model=schemas.Job)
async def create_job(api: User, request: Request, name: str, body: schemas.NewJob) -> Response:
    """Jobs of one lane run in order; jobs with no lane run side by side."""
    command = pb.Command(command=body.command, timeout_seconds=body.timeout_seconds or 0)
    action = pb.Action(
        command=command, cwd=body.cwd or "", escalate=body.escalate
    ).SerializeToString()
    job = jobs.NewJob(
        new_id("job"),
        None,
        name,
        body.lane,
        label(body.command),
        action,
        expires_in=body.expires_in,
    )

    async def create(tx: Tx) -> schemas.Job:
        return _view(await jobs.submit(tx, job))

    return await create_once(api, request, 202, create)


@router.get("/jobs")
async def list_jobs(
    api: Reader,
    after: After = "",
    limit: Limit = 100,
    newest: Newest = False,
    device: str | None = None,
    open: bool = False,
) -> schemas.Page[schemas.Job]:
    found = await api.db.run(jobs.page, after, limit, device=device, only_open=open, newest=newest)
    return schemas.Page(items=[_view(job) for job in found])


@router.get("/jobs/{id}")
async def get_job(
    api: Reader, id: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> schemas.Job:
    """With `wait`, answers as soon as the job is final, or after that many seconds."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    deadline = loop.time() + wait
    with api.services.bus.listening(topics.job(id[:40]), lambda _: changed.set()):
        while True:
            changed.clear()
            job = await api.db.run(jobs.get, id)
            if job.ended_at or loop.time() >= deadline or api.draining:
                return _view(job)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, loop.time() + POLL_SECONDS)):
                    await changed.wait()


@router.post("/jobs/{id}/cancel", status_code=202)
async def cancel_job(api: User, id: str) -> schemas.Job:
    """A job that has been sent ends only when its device answers."""
    await api.db.transact(jobs.stop, [id])
    return _view(await api.db.run(jobs.get, id))
