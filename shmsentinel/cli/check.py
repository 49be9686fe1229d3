"""`shmsentinel check`."""

from pathlib import Path

import click

from shmsentinel import config, pushes, rulebook
from shmsentinel.master.text import columns, printable
from shmsentinel.rules.describe import describe
from shmsentinel.settings import Settings


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
def check(file: Path | None) -> None:
    """Validate a configuration file, and say what each rule does. It needs no running server."""
    loaded = config.load(file.absolute() if file else config.find())
    saved = loaded.saved_rules()
    standing = pushes.standing((saved and pushes.read(saved)) or {}, loaded.digests)
    filed, pushed = pushes.combine(loaded.sentinel_rules, standing)
    sources = {rulebook.FILE: loaded.rules, rulebook.RULE_FILES: filed, rulebook.PUSH: pushed}
    rows = [
        (rule.resource or "(all inbound calls)", source, describe(rule))
        for source, rules in sources.items()
        for rule in rules
    ]
    count = f"{len(rows)} rule{'s' * (len(rows) != 1)}"
    click.echo(printable(f"{loaded.files[0]} is valid: {count} for {loaded.settings.name!r}"))
    if rows:
        click.echo("\n".join(["", *columns([("resource", "from", "rule"), *rows], "<<<")]))
    notes = _ports(loaded.settings)
    if hidden := len(loaded.sentinel_rules) - len(filed):
        notes.append(f"Pushes saved in {saved} stand in for {hidden} of the rule files' rules.")
    if notes:
        click.echo("\n".join(["", *map(printable, notes)]))


def _ports(settings: Settings) -> list[str]:
    notes = []
    if center := settings.command_center:
        callers = ", ".join(["loopback", *center.dashboards, *center.allow])
        verb = "read" if center.read_only else "read and change"
        token = " All but dashboards need the token." if center.token else ""
        notes.append(f"The command center on {center.listen} lets {callers} {verb} rules.{token}")
    if settings.cluster and settings.cluster.listen:
        notes.append(f"The token server listens on {settings.cluster.listen}.")
    return notes
