"""moto's S3 on loopback, behind a gate that can refuse writes and fail for a while."""

import logging
import threading
from contextlib import contextmanager

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


class Gate:
    def __init__(self):
        self.app = DomainDispatcherApplication(create_backend_app)
        self.read_only, self.failures = [], 0

    def __call__(self, request, respond):
        method, path, error = request["REQUEST_METHOD"], request["PATH_INFO"], None
        if self.failures:
            self.failures -= 1
            status, error = "503 Slow Down", "SlowDown"
        elif method not in ("GET", "HEAD") and path.startswith(tuple(self.read_only)):
            status, error = "403 Forbidden", "AccessDenied"
        if error is None:
            return self.app(request, respond)
        respond(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{error}</Code><Message>No</Message></Error>".encode()]


@contextmanager
def serving():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, gate := Gate(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        boto3.client("s3").create_bucket(Bucket="lab")
        yield gate
    server.shutdown()
