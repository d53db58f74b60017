"""Find and connect to Redis servers."""

from urllib.parse import parse_qsl, urlencode


def with_model(url: str, model: str) -> str:
    server, _, query = url.partition("?")
    return f"{server}?{urlencode(dict(parse_qsl(query)) | {'model': model})}"
