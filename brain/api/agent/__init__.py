"""Routes for the one agent: triggers and replies, tasks, the Routers' memory, and schedules."""

from fastapi import APIRouter

from brain.api.agent import memory, messages, schedules, tasks

router = APIRouter()
for _part in (messages, tasks, memory, schedules):
    router.include_router(_part.router)
