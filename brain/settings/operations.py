"""The `retention` and `tracing` sections of the settings."""

from typing import Annotated

from pydantic import Field, HttpUrl

from brain.settings.base import Section

Days = Annotated[float, Field(ge=1, le=36500)]


class RetentionSettings(Section):
    session_days: Days | None = None
    """Deletes a session, with its children and jobs, once it has been idle this long."""
    job_days: Days | None = None
    """Deletes a job and its output this long after it ended."""
    message_days: Annotated[Days, Field(ge=7)] | None = None
    """Deletes triggers and replies this old. Until then, a trigger makes its repeats harmless."""

    @property
    def deletes(self) -> bool:
        return bool(self.session_days or self.job_days or self.message_days)


class TracingSettings(Section):
    url: HttpUrl | None = None
    """Takes OTLP over HTTP, such as http://collector:4318/v1/traces. Tracing is off without."""
    content: bool = False
    """Adds what models said, and the arguments and results of tools."""
