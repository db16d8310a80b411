"""An HTTP server on loopback that records requests for S3 and STS, and lets a test answer them."""

import contextlib
import http.client
import http.server
import re
import ssl
import threading
from dataclasses import dataclass, field
from email.utils import formatdate

from .programs import TIMEOUT_S

BROKEN = object()  # as an answer, it closes the connection


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    port: int  # of its connection

    @property
    def signer(self):
        """The access key id, the region and the session token."""
        found = re.search(r"Credential=(.*?)/\d+/(.*?)/", self.headers["authorization"])
        return [*found.groups(), self.headers["x-amz-security-token"]]


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def error(status, code, message="", **headers):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Answer(status, body.encode(), {k.replace("_", "-"): v for k, v in headers.items()})


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        answer = self.server.intercept(request) or self.server.pass_on(request)
        if answer is BROKEN:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        headers = {"date": formatdate(usegmt=True), **answer.headers}
        for name, value in {**headers, "content-length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_PUT = do_POST = do_DELETE = serve


class Gateway(http.server.ThreadingHTTPServer):
    """What `intercept` leaves goes to the upstream port or, without one, to an empty bucket."""

    request_queue_size = 128

    def __init__(self, upstream=None, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)  # HTTPServer would look its name up
        self.server_activate()
        self.upstream, self.requests, self.intercept = upstream, [], lambda request: None
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.socket.getsockname()[1]}"
        # As the proxy it refuses all, so no mistake can lead a daemon to AWS itself.
        self.env = {"AWS_ENDPOINT_URL": self.url, "https_proxy": self.url}
        self.env["no_proxy"] = "127.0.0.1,localhost"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def pass_on(self, request):
        if not self.upstream:
            empty = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
            return Answer(body=empty if "list-type" in request.path else b"")
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream, timeout=TIMEOUT_S)
        with contextlib.closing(connection):
            connection.request(request.method, request.path, request.body, request.headers)
            answer = connection.getresponse()
            kept = [name for name in ("date", "etag", "last-modified") if answer.headers[name]]
            return Answer(answer.status, answer.read(), {k: answer.headers[k] for k in kept})
