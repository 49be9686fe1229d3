"""Reads the code blocks of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def quick_start():
    """Return the README's files, each named by its first line."""
    texts = blocks(PAGES[0], "(?:toml|python)")
    return {text.split("\n")[0].removeprefix("# "): text for text in texts}


def run_quick_start(site, bin_folder):
    for name, text in quick_start().items():
        site.configure(text) if name.endswith(".toml") else site.write(name, text)
    server = site.gunicorn(app=None, hook=None, bin_folder=bin_folder)
    assert server.statuses("/search", 40) == {200: 5, 429: 35}, server.log
    shown = site.start(bin_folder / "shmsentinel", "inspect", site.name)
    assert shown.process.wait() == 0
    assert "at most 5 per minute for each ip" in shown.log
