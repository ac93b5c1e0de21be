"""Hands spans to OpenTelemetry's SDK, which only the `tracing` extra installs."""

import asyncio
import hashlib
import os

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator

from brain.telemetry.spans import Span


def _id(key: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2s(key.encode(), digest_size=size).digest())


class _DerivedIds(IdGenerator):
    span: Span

    def generate_trace_id(self) -> int:
        return _id(self.span.trace, 16)

    def generate_span_id(self) -> int:
        return _id(self.span.key, 8)


class Exporter:
    def __init__(self, url: str) -> None:
        self._ids = _DerivedIds()
        resource = Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "longarm"})
        self._provider = TracerProvider(
            resource=resource, id_generator=self._ids, shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=5)))
        self._tracer = self._provider.get_tracer("longarm")

    def add(self, span: Span) -> None:
        self._ids.span, context = span, Context()
        if span.parent:
            sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
            parent = trace.SpanContext(_id(span.trace, 16), _id(span.parent, 8), True, sampled)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent))
        start, end = (round(moment.timestamp() * 1e6) * 1000 for moment in (span.start, span.end))
        made = self._tracer.start_span(
            span.name, context, span.kind, span.attributes, start_time=start
        )
        if span.error:
            made.set_attribute("error.type", span.error)
            made.set_status(trace.StatusCode.ERROR)
        made.end(max(start, end))

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)
