"""Checks on the ways in and out, from what they last recorded. No service is called."""

from brain.channels.catalog import configured
from brain.channels.health import health_of
from brain.watchdog.checks.site import Remark, Site, span
from session_store.agent import outbox as replies
from session_store.oversight import health


async def channels(site: Site) -> list[Remark]:
    connectors, remarks = configured(site.settings), []
    for each in await health_of(connectors.values(), site.db):
        detail = f"{each.channel}: {each.detail}"
        if each.ok:
            remarks.append(Remark("ok", detail, subject=each.channel))
        elif each.detail == connectors[each.channel].advice():  # which the owner may have meant
            remarks.append(Remark("warning", detail, subject=each.channel))
        else:
            remarks.append(Remark("fault", detail, subject=each.channel))
    from_plugins = site.registry.channels.keys() - connectors.keys() if site.registry else ()
    for trouble in await site.db.run(replies.troubles):
        if trouble.channel in from_plugins:
            detail = f"{trouble.channel}: sending: {trouble.error}"
            remarks.append(Remark("fault", detail, subject=trouble.channel))
    if (to := site.settings.watchdog.alert_to) and to.partition(":")[0] not in connectors:
        fix = "Set that channel up, or correct LONGARM_WATCHDOG__ALERT_TO."
        remarks.append(Remark("fault", f"Alerts go to {to}, whose channel is off.", fix))
    return remarks or [Remark("ok", "none is set up")]


async def outbox(site: Site) -> list[Remark]:
    fix = "Mend the channel, and see that a live replica has its settings. No reply is lost."
    return [
        Remark("fault", f"A reply on {channel} has waited {span(age)}.", fix, channel)
        for channel, age in (await site.db.run(health.outbox_ages)).items()
        if age > site.settings.watchdog.outbox_seconds
    ] or [Remark("ok", "no reply is held up")]
