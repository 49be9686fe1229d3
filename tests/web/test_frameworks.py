import django
import flask
import pytest
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.test import override_settings
from django.urls import path
from fastapi import APIRouter, FastAPI

import shmsentinel
import shmsentinel.flask
import shmsentinel.starlette
from shmsentinel import Limit, asgi, wsgi
from shmsentinel.report import Reader
from tests.web.clients import call_asgi, call_wsgi, environ_for

OURS = ["shmsentinel.django.SentinelMiddleware"]
text = shmsentinel.guard("sms")(lambda: "sent")

urlpatterns = [
    path("users/<int:id>", lambda request, id: HttpResponse("user")),
    path("search", lambda request: HttpResponse("found")),
    path("sms", lambda request: HttpResponse(text())),
    path("stream", lambda request: StreamingHttpResponse(iter([b"a"]))),
]
if not settings.configured:
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], LOGGING_CONFIG=None)
    django.setup()


def flask_app():
    app = flask.Flask(__name__)
    app.add_url_rule("/users/<int:id>", "user", lambda id: "user")
    app.add_url_rule("/search", "search", lambda: "found")
    app.add_url_rule("/sms", "sms", text)
    shmsentinel.flask.protect(app)
    return app, call_wsgi


def fastapi_app(wrapped=False):
    app, users = FastAPI(), APIRouter()
    users.get("/{id}")(lambda id: "user")
    app.include_router(users, prefix="/users")
    app.get("/search")(lambda: "found")
    app.get("/sms")(text)
    if wrapped:
        return asgi.SentinelMiddleware(app), call_asgi
    shmsentinel.starlette.protect(app)
    return app, call_asgi


def django_app(make, call):
    with override_settings(MIDDLEWARE=OURS):
        return make(), call


APPS = {
    "flask": flask_app,
    "fastapi": fastapi_app,
    "fastapi wrapped": lambda: fastapi_app(wrapped=True),
    "django": lambda: django_app(get_wsgi_application, call_wsgi),
    "django async": lambda: django_app(get_asgi_application, call_asgi),
    "django wrapped": lambda: (wsgi.SentinelMiddleware(get_wsgi_application()), call_wsgi),
}


@pytest.mark.parametrize("framework", APPS)
def test_one_line_sets_a_framework_up(sentinel, framework):
    sentinel.load_rules(
        [
            Limit(resource="GET /search", rate="1/minute", per="ip"),
            Limit(resource="sms", rate="1/h"),
        ]
    )
    app, call = APPS[framework]()
    assert call(app, "/search").headers["ratelimit"] == '"default";r=0;t=60'
    assert call(app, "/search").status == 429
    assert call(app, "/search", peer="192.0.2.9").status == 200
    assert call(app, "/sms").status == 200
    refused = call(app, "/sms")
    assert (refused.status, refused.headers["retry-after"]) == (429, "3600")

    assert [call(app, each).status for each in ("/users/1", "/users/2", "/x")] == [200, 200, 404]
    reader = Reader(sentinel.region)
    names = {reader.names[index] for index in reader.resources()}
    assert names == {"GET /search", "sms", "GET /sms", "GET /users/{id}"}
    assert sentinel.stats("GET /users/{id}").totals.success == 2
    assert not reader.in_flight.any()


def test_a_streamed_django_response_holds_its_slot(sentinel):
    sentinel.load_rules([Limit(resource="/stream", concurrency=1)])
    app, call = APPS["django"]()
    response = app(environ_for("/stream"), lambda *given: None)
    assert call(app, "/stream").status == 429
    response.close()
    assert call(app, "/stream").status == 200
