"""The check of a request's token, for the daemon and for any source that is pushed to."""

import hmac
from base64 import b64decode
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

from pydantic import SecretStr


def presents_token(environ: WSGIEnvironment, token: SecretStr) -> bool:
    """As a bearer token, or as the password of basic authentication, which browsers and URLs can give."""
    scheme, _, value = environ.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    given = value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = b64decode(value).partition(b":")[2]
    return bool(given) and hmac.compare_digest(given, token.get_secret_value().encode())
