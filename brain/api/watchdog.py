"""Routes for health, incidents and the watchdog."""

from typing import Annotated

from fastapi import APIRouter, Query

from brain import watchdog_schemas as schemas
from brain.api.context import After, Limit, Newest, Reader
from brain.schemas import Page
from brain.watchdog import checks
from session_store.oversight import health, incidents, reviews

router = APIRouter(tags=["watchdog"])


@router.get("/health")
async def check_health(
    api: Reader,
    probe: Annotated[bool, Query(description="Also dial the model and the device port.")] = False,
) -> Page[schemas.Finding]:
    """Runs the checks of `longarm doctor` on this replica. It answers 200 whatever they find."""
    site = checks.Site(api.services.settings, api.db, api.registry, probe)
    return Page(items=await checks.examine(site))


@router.get("/replicas")
async def list_replicas(api: Reader) -> Page[schemas.Replica]:
    """Watchdogs included."""
    found = await api.db.run(health.replicas)
    return Page(items=[schemas.Replica.model_validate(replica) for replica in found])


@router.get("/incidents")
async def list_incidents(
    api: Reader, after: After = "", limit: Limit = 100, newest: Newest = False, open: bool = False
) -> Page[schemas.Incident]:
    found = await api.db.run(incidents.page, after, limit, only_open=open, newest=newest)
    return Page(items=[schemas.Incident.model_validate(incident) for incident in found])


@router.get("/watchdog/reviews")
async def list_reviews(
    api: Reader, after: After = "", limit: Limit = 100, newest: Newest = False
) -> Page[schemas.Review]:
    found = await api.db.run(reviews.page, after, limit, newest=newest)
    return Page(items=[schemas.Review.model_validate(review) for review in found])
