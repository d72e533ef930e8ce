"""A WSGI service: POST a JSON record, or a list of them. Run it as `python service.py MODEL`."""

import json
import sys
from collections.abc import Callable
from typing import Any
from wsgiref.simple_server import make_server

from kccadaml import load_model


def make_app(path: str) -> Callable[..., list[bytes]]:
    model = load_model(path)  # once, and not for each request

    def app(request: dict[str, Any], respond: Callable[..., Any]) -> list[bytes]:
        try:
            body = json.loads(request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0)))
            # Always pass a list, so that a client cannot name a table on this machine.
            records = body if isinstance(body, list) else [body]
            status, reply = "200 OK", {"predictions": model.predict(records).tolist()}
        except ValueError as error:
            status, reply = "400 Bad Request", {"error": str(error)}
        respond(status, [("Content-Type", "application/json")])
        return [json.dumps(reply).encode()]

    return app


if __name__ == "__main__":
    make_server("127.0.0.1", 8000, make_app(sys.argv[1])).serve_forever()
