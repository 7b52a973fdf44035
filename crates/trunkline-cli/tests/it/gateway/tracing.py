"""`receive`: an OTLP receiver that prints each span. `serve`: the official SDK's server, traced."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mcp.server import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for sender in ExportTraceServiceRequest.FromString(body).resource_spans:
            about = {item.key: item.value.string_value for item in sender.resource.attributes}
            for span in (span for scope in sender.scope_spans for span in scope.spans):
                ids = [span.trace_id.hex(), span.parent_span_id.hex(), span.span_id.hex()]
                print(*ids, about["service.name"], span.name, flush=True)
                pairs = sorted(f"{item.key}={item.value.string_value}" for item in span.attributes)
                print(about["service.name"], *pairs, flush=True)
        self.send_response(200)
        self.end_headers()


def work() -> str:
    return "done"


if sys.argv[1] == "receive":
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    print(f"http://127.0.0.1:{receiver.server_port}", flush=True)
    receiver.serve_forever()
else:
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    server = MCPServer("traced")
    server.add_tool(work)
    server.run()
