"""`python -m benchmarks [GROUP...]` prints the rows and writes build/bench.json."""

import dataclasses
import importlib
import json
import platform
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table

import shmsentinel
from benchmarks.harness import Row

# Each is a module here with a function `rows()`.
GROUPS = [
    "decisions",
    "rule_types",
    "growth",
    "middleware",
    "servers",
    "overload",
    "master",
    "cluster",
]


def cells(row: Row) -> list[str]:
    def figure(value: float | None) -> str:
        return "" if value is None else f"{value:,.{0 if value >= 100 else 1}f} {row.unit}"

    def bound(value: float | None) -> str:
        if value is None or not row.peer_name:
            return figure(value)
        return f"1/{1 / value:,.0f}" if 0 < value < 0.1 else f"{value:.3f}x"

    signs = (("<=", row.at_most), (">=", row.at_least))
    target = " ".join(f"{sign} {bound(value)}" for sign, value in signs if value is not None)
    figures = [figure(row.ours), row.peer_name, figure(row.peer), bound(row.ratio)]
    return [row.name, *figures, target, f"{row.verdict} {row.note}".strip()]


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(GROUPS))
def main(groups: tuple[str, ...]) -> None:
    assert shmsentinel.compiled, "run `make build` first"
    table = Table("", "ours", "peer", "", "ratio", "target", "", box=box.SIMPLE_HEAD)
    results = []
    for group in groups or GROUPS:
        click.echo(f"measuring {group}...", err=True)
        for row in importlib.import_module(f"benchmarks.{group}").rows():
            table.add_row(*cells(row))
            derived = {"group": group, "ratio": row.ratio, "verdict": row.verdict}
            results.append(dataclasses.asdict(row) | derived)
        table.add_section()
    Console(width=170, markup=False).print(table)
    Path("build").mkdir(exist_ok=True)
    report = {"python": platform.python_version(), "machine": platform.machine(), "rows": results}
    Path("build/bench.json").write_text(json.dumps(report, indent=1))


main()
