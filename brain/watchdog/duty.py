"""What the watchdog does for as long as it has a database."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from brain.heartbeat import Heartbeat
from brain.loop.attempts import ALARM
from brain.loop.runtime import Runtime
from brain.loop.worker import Worker
from brain.plugins import Registry
from brain.timers import Timers
from brain.watchdog import tracking
from brain.watchdog.alarm import Alarm
from brain.watchdog.checks import Site
from brain.watchdog.sentry import Sentry
from brain.watchdog.suspects import Suspects
from brain.watchdog_schemas import Finding
from session_store import leases
from session_store.errors import Unavailable
from session_store.oversight import POOL, health, incidents, reviews

SLOTS = 16
"""Reviews and the owner's questions that it runs at once."""


class Duty:
    def __init__(self, registry: Registry, alarm: Alarm, sentry: Sentry) -> None:
        self._registry, services = registry, registry.services
        self.site = Site(services.settings, services.db, registry)
        self._db, self._replica = services.db, services.bus.replica
        self._settings, self._alarm, self._sentry = services.settings.watchdog, alarm, sentry
        self._suspects = Suspects(self._db, self._replica, self._settings)

    async def act(self, findings: Sequence[Finding], before: Sequence[Finding]) -> bool:
        """False if another watchdog leads. Each effect is claimed too, in case both think so."""
        db, alarm = self._db, self._alarm
        leader = await db.run(health.leader)
        if before:  # an outage is over only once a whole pass has worked
            await self._sentry.database_is_up(db, leading=leader in (None, self._replica))
        if leader != self._replica:
            return False
        await tracking.reconcile(db, findings, before)
        await tracking.send_alerts(self._registry, alarm)
        await tracking.run_restarts(db, alarm, findings, self._settings.cool_down_seconds)
        await self._suspects.look()
        if not await db.run(incidents.alerts_owed):
            await alarm.ping()
        return True

    async def await_verdicts(self) -> None:
        while await self._db.run(reviews.under_way):
            await asyncio.sleep(0.1)
        await tracking.send_alerts(self._registry, self._alarm)


@asynccontextmanager
async def on_duty(
    registry: Registry, runtime: Runtime, alarm: Alarm, sentry: Sentry
) -> AsyncIterator[Duty]:
    """Holds a lease and runs the watchdog's own sessions, with their backoffs, needing no other."""
    db, bus = runtime.db, runtime.bus
    heartbeat = Heartbeat(db, bus, {POOL})
    await heartbeat.check_in()
    backoffs = Timers(db, bus, {ALARM: registry.timers[ALARM]})
    try:
        async with asyncio.TaskGroup() as tasks:
            loops = (heartbeat, bus, backoffs, Worker(runtime, SLOTS, POOL))
            running = [tasks.create_task(loop.run()) for loop in loops]
            yield Duty(registry, alarm, sentry)
            for task in running:
                task.cancel()
    finally:
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(db.run(leases.retire, bus.replica), 2)
