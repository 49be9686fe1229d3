"""Set-up for Starlette and FastAPI."""

from typing import TYPE_CHECKING, Any

from shmsentinel.asgi import SentinelMiddleware

if TYPE_CHECKING:
    from starlette.applications import Starlette


def protect(app: "Starlette", **options: Any) -> None:
    """Apply the rules to `app`. The options are those of the ASGI middleware."""
    # Starlette builds its middleware on first use, too late for an error to stop start-up.
    SentinelMiddleware(app, **options)
    app.add_middleware(SentinelMiddleware, **options)
