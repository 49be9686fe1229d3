"""Names a request that met no rule after its route, so that `inspect` can show it."""

import re
from typing import Any

_PARAMETER = re.compile(r"<(?:(\w+)(?:\(.*?\))?:)?(\w+)>")
_NAMED_GROUP = re.compile(r"\(\?P(<\w+>)(?:[^()]|\([^()]*\))*\)")
_IDENTIFIER = re.compile(r"(?<=/)(?:[0-9]+|(?=[^/]*[0-9])[^/]{12,})(?=/|$)")
MAX_PATH = 200


def find(subject: Any, path: str, status: int) -> str | None:
    """Return the framework's template for the request, or None if no route took it."""
    if not isinstance(subject, dict):  # Django's request
        match = subject.resolver_match
        return None if match is None else str(match.route)
    flask_request = subject.get("werkzeug.request")
    if hasattr(flask_request, "url_rule"):
        rule = flask_request.url_rule  # type: ignore[union-attr]
        return None if rule is None else str(rule.rule)
    if "router" in subject:
        return _starlette_template(subject)
    # Any other app shows by its answer that the path exists.
    if 300 <= status < 500 or len(path) > MAX_PATH:
        return None
    return _IDENTIFIER.sub("{id}", path)


def _starlette_template(scope: dict[str, Any]) -> str | None:
    template: str | None = getattr(scope.get("route"), "path", None)
    if template is None:
        return None
    # A route knows only its own part of the path. Mounts and included routers took the rest.
    path = scope["path"].removeprefix(scope.get("app_root_path", scope.get("root_path", "")))
    taken = path.count("/") - template.count("/")
    if taken <= 0:
        return template
    names = {str(value): f"{{{name}}}" for name, value in scope.get("path_params", {}).items()}
    taken -= sum(value.count("/") for value in names)
    return "/".join(names.get(each, each) for each in path.split("/")[: taken + 1]) + template


def resource_name(method: str, template: str) -> str:
    """Spell a template as a pattern, so that a rule on this name limits the route."""
    template = _NAMED_GROUP.sub(r"\1", template).lstrip("^/").rstrip("$")
    return f"{method} /{_PARAMETER.sub(_as_parameter, template)}"


def _as_parameter(match: re.Match[str]) -> str:
    return f"{{{match[2]}:path}}" if match[1] == "path" else f"{{{match[2]}}}"
