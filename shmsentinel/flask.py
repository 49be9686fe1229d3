"""Set-up for Flask."""

from typing import TYPE_CHECKING, Any

from shmsentinel.wsgi import SentinelMiddleware

if TYPE_CHECKING:
    from flask import Flask


def protect(app: "Flask", **options: Any) -> None:
    """Apply the rules to `app`. The options are those of the WSGI middleware."""
    app.wsgi_app = SentinelMiddleware(app.wsgi_app, **options)  # type: ignore[method-assign]
