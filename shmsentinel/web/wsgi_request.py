"""A request under PEP 3333. It is its own `start_response`, and its own response iterable."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shmsentinel.blocked import BlockedError
from shmsentinel.web.callers import EnvironCaller
from shmsentinel.web.request import Gate, Request

App = Callable[[dict[str, Any], Any], Iterable[bytes]]


class WsgiRequest(Request):
    def serve(self, app: App, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        self.start_response = start_response
        self.closer: Callable[[], object] | None = None
        self.chunks: Iterator[bytes] | None = None
        try:
            self.enter()
        except BlockedError as error:
            return self.refuse(error)
        token = self.push_context()
        try:
            self.result = app(environ, self.start)
        except BlockedError as error:
            self.result = self.refuse(error)
        except BaseException as error:
            self.exit(error)
            raise
        finally:
            self.pop_context(token)
        if type(self.result) is list:
            return self
        self.closer = getattr(self.result, "close", None)
        return self.result if self.keeps_sendfile(self.http.data.get("wsgi.file_wrapper")) else self

    def keeps_sendfile(self, wrapper: Any) -> bool:
        """A server knows its file wrapper by type or identity, so we only replace its `close`."""
        if wrapper is None:
            return False
        if isinstance(wrapper, type):
            if not isinstance(self.result, wrapper):
                return False
        elif not hasattr(self.result, "fileno"):  # uWSGI's returns the file itself
            return False
        try:
            self.result.close = self.close  # type: ignore[attr-defined]
        except AttributeError:
            return False
        return True

    def refuse(self, error: BlockedError) -> list[bytes]:
        # Once a status has been given, only `exc_info` lets a server replace it.
        replaces = ((BlockedError, error, error.__traceback__),) if self.status else ()
        status, headers, body = self.refusal(error)
        self.start_response(f"{status.value} {status.phrase}", headers, *replaces)
        return [body]

    def start(self, status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        added = self.respond(200 if status.startswith("200") else int(status[:3]))
        if added:
            headers = [*headers, *added]  # the app may reuse its list
        if exc_info is None:
            return self.start_response(status, headers)
        return self.start_response(status, headers, exc_info)

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            if self.chunks is None:
                self.chunks = iter(self.result)
            chunk = next(self.chunks, None)
        except BaseException as error:
            if isinstance(error, BlockedError) and not self.status:  # the app is a generator
                return self.refuse(error)[0]
            self.judge(error)
            raise
        if chunk is None:
            raise StopIteration
        return chunk

    def close(self) -> None:
        closer, self.closer = self.closer, None
        try:
            if closer is not None:
                closer()
        except BaseException as error:
            self.exit(error)
            raise
        self.exit(None)


class WsgiGate:
    def __init__(self, app: App, gate: Gate) -> None:
        self.app = app
        self.gate = gate

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return self.handle(environ, start_response)

    def handle(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = WsgiRequest.__new__(WsgiRequest)
        request.begin(self.gate, EnvironCaller.__new__(EnvironCaller), environ, environ)
        return request.serve(self.app, environ, start_response)
