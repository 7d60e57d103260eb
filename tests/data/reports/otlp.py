"""Reads OTLP/JSON lines with OpenTelemetry's own messages, and prints each span as they hold it."""

import base64
import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

DIGITS = {"traceId": 32, "spanId": 16, "parentSpanId": 16}


def as_protobuf_has_it(fields: dict[str, Any]) -> dict[str, Any]:
    """Checks what OTLP asks beyond protobuf's lenient parser, and turns its ids into base64."""
    for key, value in fields.items():
        assert "_" not in key, f"{key} is not lowerCamelCase"
        if key in ("kind", "code"):
            assert isinstance(value, int), "an enum is a number"
        if key.endswith("UnixNano") or key == "intValue":
            assert isinstance(value, str), "a 64-bit integer is a string"
        if key in DIGITS:
            assert re.fullmatch(f"[0-9a-f]{{{DIGITS[key]}}}", value) and int(value, 16)
            fields[key] = base64.b64encode(bytes.fromhex(value)).decode()
    return fields


def plain(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    values = {}
    for it in attributes:
        assert it.key not in values, f"{it.key} is there twice"
        values[it.key] = getattr(it.value, it.value.WhichOneof("value") or "")
    return values


for line in sys.stdin:
    fields = json.loads(line, object_hook=as_protobuf_has_it)
    request = json_format.ParseDict(fields, ExportTraceServiceRequest())
    for resource in request.resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            held = {
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "name": span.name,
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "failed": span.status.code == span.status.STATUS_CODE_ERROR,
            }
            held |= plain(resource.resource.attributes) | plain(span.attributes)
            print(json.dumps(held))
