import re

import pytest

from shmsentinel import config
from shmsentinel.rules import plain
from tests.docs.examples import PAGES, ROOT, blocks, run_quick_start
from tests.servers import BIN

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_quick_start(site):
    run_quick_start(site, BIN)


def test_every_toml_example_loads(tmp_path):
    examples = [text for page in PAGES for text in blocks(page, "toml")]
    assert len(examples) > 5
    for text in examples:
        (tmp_path / "example.toml").write_text(text)
        config.load(tmp_path / "example.toml")


@pytest.mark.parametrize("name", ["api.md", "migrating.md"])
def test_python_examples_run(sentinel, tmp_path, name):
    page = ROOT / "docs" / name
    (tmp_path / "example.toml").write_text("".join(blocks(page, "toml")) or "# no rules")
    sentinel.load_file(tmp_path / "example.toml")
    names = {"__name__": "example"}
    exec("".join(blocks(page, "python")).replace("shm://shop", f"shm://{sentinel.name}"), names)
    for test in [each for name, each in names.items() if name.startswith("test_")]:
        test(sentinel)
    assert "app" in names or names["limiter"].storage.check()


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"


@pytest.mark.parametrize("kind", [plain.Limit, plain.Breaker, plain.System, plain.Authority])
def test_every_key_of_a_rule_is_documented(kind):
    text = (ROOT / "docs" / "configuration.md").read_text()
    assert [key for key in kind.__struct_fields__ if f"`{key}" not in text] == []
