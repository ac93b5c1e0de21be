"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from brain.failure import Failure
from brain.schemas import Problem
from session_store.errors import Conflict, NotFound, QueueFull, StoreError, Unavailable
from session_store.events import NewerEvent

PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused"},
    "503": {"model": Problem, "description": "The database is down; see `Retry-After`"},
}
_STATUS: dict[type[Exception], int] = {
    NotFound: 404,
    Conflict: 409,
    NewerEvent: 409,
    Failure: 422,
    QueueFull: 429,
    Unavailable: 503,
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if status in (429, 503):
        headers = {"Retry-After": "1", **(headers or {})}
    detail = detail[:2000].encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers, "application/problem+json")


def handle_problems(app: FastAPI) -> None:
    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return problem(error.status_code, error.detail, error.headers)
        if isinstance(error, RequestValidationError):
            return problem(422, "; ".join(map(_fault, error.errors()[:10])))
        if status := _STATUS.get(type(error)):
            return problem(status, str(error))
        return problem(500, "The server failed. Its log says why.")

    for kind in (HTTPException, RequestValidationError, StoreError, *_STATUS, Exception):
        app.add_exception_handler(kind, explain)


def _fault(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not JSON: {fault['ctx']['error']} at character {fault['loc'][-1]}"
    if isinstance(fault.get("input"), bytes):
        return "Send the body as JSON, with `Content-Type: application/json`"
    where = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
    return f"{where}: {fault['msg'].removeprefix('Value error, ')}"
