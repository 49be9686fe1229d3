import pytest

from tests.web.clients import asgi_client, wsgi_client


@pytest.fixture(params=[wsgi_client, asgi_client], ids=["wsgi", "asgi"])
def serve(request, sentinel, tmp_path):
    """Returns `serve(toml, view, **options)`, which returns a function that sends one request."""

    def start(toml, view=lambda: 200, **options):
        (tmp_path / "shmsentinel.toml").write_text(f"{toml}\n# end", "utf-8")
        sentinel.load_file(tmp_path / "shmsentinel.toml")
        return request.param(view, **options)

    yield start
    assert sentinel.region.segment.get("faults") == 0
