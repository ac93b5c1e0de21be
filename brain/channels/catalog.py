"""The channels that come with Longarm. One that is not configured is never imported."""

from pkgutil import resolve_name

from brain.channels.connector import Connector
from brain.settings import Settings

CLASSES = {
    "github": "github.channel:GitHubChannel",
    "slack": "slack.channel:SlackChannel",
    "feishu": "feishu.channel:FeishuChannel",
    "email": "mail.channel:MailChannel",
    "calendar": "calendar.channel:CalendarChannel",
    "webhook": "webhook:WebhookChannel",
}


def configured(settings: Settings) -> dict[str, Connector]:
    """Making one opens no connection."""
    return {
        name: resolve_name(f"brain.channels.{CLASSES[name]}")(section)
        for name, section in settings.channels
        if section
    }
