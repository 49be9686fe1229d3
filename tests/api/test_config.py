import contextlib
import json
import random
import sys

import pytest

import shmsentinel
from shmsentinel import ConfigError, FlowRule, Limit, config
from shmsentinel.rules import patterns, units
from shmsentinel.rules.describe import describe
from shmsentinel.web.matcher import Matcher
from tests.servers import eventually

CLEAN = 'name = "shop"\n[[limit]]\nresource = "GET /é"\nrate = "100/second"\n'


def load(folder, text):
    path = folder / "shmsentinel.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return config.load(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 100 / Second ", (100, 1000)),
        ("100 per second", (100, 1000)),
        ("100r/s", (100, 1000)),
        ("100 requests per sec", (100, 1000)),
        ("100\xa0/\tS", (100, 1000)),
        ("1,000/hr", (1000, 3_600_000)),
        ("5 per 10 minutes", (5, 600_000)),
        ("5/1.5m", (5, 90_000)),
        ("5/week", (5, 604_800_000)),
    ],
)
def test_spellings_of_a_rate(text, expected):
    assert units.parse_rate("rate", text) == expected


def test_several_rates_in_one_string():
    rules = Limit(resource="a", rate="10/second, 1,000/hour; 5000 per day").expand()
    assert [rule.count for rule in rules] == [10, 1000, 5000]


def test_a_file_as_editors_save_it(tmp_path):
    messy = "\ufeff" + CLEAN.replace("\n", " \r\n").replace('"GET /é"', '" GET /é "')
    assert load(tmp_path, messy) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rate = '5/secnd'", r"\[\[limit\]\] 2 \('a'\): `rate`: cannot read '5/secnd'.*like"),
        ("rate = '5/month'", "5/30 days"),
        ("rate = '1.5/second'", "whole number"),
        ("rate = '1.000/hour'", "whole number"),
        ("rate = '-1/second'", "cannot read"),
        ("rate = '5/0s'", "100 ms or longer"),
        ("rate = ''", "cannot read"),
        ("rate = 100", "`rate`"),
        ("rat = '5/s'", "unknown key 'rat'. Did you mean `rate`"),
        ("Rate = '5/s'", "Did you mean `rate`"),
        ("", "give `rate`"),
        ("concurrency = -1", "`concurrency`"),
        ("concurrency = nan", "`concurrency`"),
        ("rate = '5/s'\nper = 'user'", "`per`"),
        ("rate = '5/s'\nper = 'header:'", "`per`"),
        ("rate = '5/s'\norigin = 'Other'", "Write 'other'"),
        ("rate = '5/s'\nburst = 3", "`burst` needs `per`"),
        ("rate = '5/s'\ncost = 6", "`cost`"),
        ("rate = '5/s'\nexempt = ['10.0.0.0/88']", "`exempt`"),
        ("rate = '5/s'\nper = 'key'\noverrides = {a = '9/h'}", "`overrides`"),
        ("rate = '5/s'\ncount_status = 'bad'", "`count_status`"),
        ("rate = '5/s'\ntrusted_proxies = []", "above the first table"),
        ("rate = '5/s'\n[[limits]]", "Did you mean `limit`"),
        ("rate = '5/s'\n[capacity]\nkey = 5", "Did you mean `keys`"),
        ("rate = '5/s'\n[[breaker]]\nresource = 'b'\nerror_ratio = 50", "0.5 means half"),
        (
            "rate = '5/s'\n[[breaker]]\nresource = 'b'\nerror_count = 1\nopen_for = 'x'",
            "`open_for`",
        ),
        ("rate = '5/s'\n[rule_files]\nflow = 'no.json'", "no.json: No such file"),
        ("rate = 5/s", "not valid TOML.*line 7"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(tmp_path, f"{CLEAN}[[limit]]\nresource = 'a'\n{text}")
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(
    "resource",
    [
        "GTE /a",
        "GET,POST /a",
        "GET search",
        "get search/all",
        "/a/{id",
        "/a/:id",
        "/a?b=1",
        "/a/**/b",
        " ",
    ],
)
def test_a_route_that_could_never_match_is_refused(resource):
    with pytest.raises(ConfigError, match="`resource`"):
        Limit(resource=resource, rate="1/s")


def test_other_encodings_and_missing_files(tmp_path):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load(tmp_path, CLEAN.encode("utf-16"))
    with pytest.raises(ConfigError, match="empty"):
        load(tmp_path, "")
    with pytest.raises(ConfigError, match="SHMSENTINEL_CONFIG"):
        config.load(tmp_path / "missing.toml")


def test_files_without_a_name_do_not_share_limits(tmp_path):
    for folder in ("one/app", "two/app"):
        (tmp_path / folder).mkdir(parents=True)
    assert (
        load(tmp_path / "one/app", "#").settings.name
        != load(tmp_path / "two/app", "#").settings.name
    )


def load_json(folder, rules, kind="flow"):
    (folder / "rules.json").write_text(rules if isinstance(rules, str) else json.dumps(rules))
    return load(folder, f"[rule_files]\n{kind} = 'rules.json'").sentinel_rules


def test_a_dashboard_export_loads(tmp_path):
    exported = {
        "app": "shop",
        "gmtCreate": 1,
        "ip": "x",
        "port": 1,
        "refResource": None,
        "limitApp": "",
    }
    assert load_json(tmp_path, [{"resource": "a", "count": "5"} | exported]) == [
        FlowRule(resource="a", count=5)
    ]


@pytest.mark.parametrize(
    ("rules", "kind", "message"),
    [
        ([{"resource": "a", "cuont": 1}], "flow", "Did you mean `count`"),
        ([{"resource": "a", "max_queueing_time_ms": 1}], "flow", "`maxQueueingTimeMs`"),
        ([{"resource": "a"}, {"resource": "b", "grade": 2}], "flow", r"rule 2 \('b'\): `grade`"),
        ([{"resource": "a", "count": 1e300}], "flow", "`count`"),
        ([{"resource": "(", "regex": True}], "flow", "regular expression"),
        ([{"resource": "a", "strategy": 1}], "flow", "`refResource`"),
        ([{"resource": "a", "count": 1}], "degrade", "`timeWindow`"),
        ([{"resource": "a", "count": 1}], "param_flow", "`paramIdx`"),
        (
            [{"resource": "a", "grade": 1, "count": 1, "timeWindow": 9}],
            "flow",
            "belongs to degrade",
        ),
        ([{"highestCpuUsage": 80}], "system", "`highestCpuUsage`"),
        ([{"resource": "a", "count": None}], "flow", "`count`"),
        ('[\n{"resource": "a"},\n]', "flow", "not valid JSON.*line [23]"),
        ({"resource": "a"}, "flow", "JSON array"),
        ('[{"resource": "a", "count": NaN}]', "flow", "`count`"),
        ("[" * 100_000, "flow", "rules.json"),
    ],
    ids=range(15),
)
def test_a_mistake_in_json_is_named(tmp_path, rules, kind, message):
    with pytest.raises(ConfigError, match=message):
        load_json(tmp_path, rules, kind)


def test_a_refused_load_keeps_the_old_rules(sentinel):
    sentinel.load_rules([Limit(resource="a", rate="0/s")])
    with pytest.raises(ConfigError, match=r"rule 2.*dry_run"):
        sentinel.load_rules(
            [Limit(resource="b", rate="1/s"), Limit(resource="c", rate="1/s", dry_run="x")]
        )
    assert not shmsentinel.allow("a")


def test_configuration_in_code_is_shared_by_name(site):
    script = f"""
import shmsentinel
shmsentinel.configure(name={site.name!r}, rules=[shmsentinel.Limit(resource="a", rate="3/h")])
print(sum(shmsentinel.allow("a") for _ in range(2)), flush=True)
__import__("signal").pause()
"""
    for expected in ("2", "1"):
        run = site.start(sys.executable, "-c", script)
        assert eventually(lambda run=run: run.log).startswith(expected)


def test_fuzzed_rates_and_patterns_parse_or_are_refused():
    rng = random.Random(7)
    rate_parts = [
        "1",
        "0",
        "000",
        ",",
        ".",
        "/",
        " ",
        "per",
        "s",
        "m",
        "ms",
        "day",
        "-",
        "e9",
        "٣",
        "9" * 14,
    ]
    path_parts = [
        "GET ",
        "/",
        "/",
        "a",
        "{",
        "}",
        "{x}",
        "<",
        ">",
        "*",
        ".",
        "[",
        "\\",
        ":",
        "İ",
        "\n",
    ]
    parsed = 0
    for _ in range(20_000):
        with contextlib.suppress(ConfigError):
            count, period_ms = units.parse_rate(
                "", "".join(rng.choices(rate_parts, k=rng.randrange(6)))
            )
            assert units.parse_rate("", units.format_rate(count, period_ms)) == (count, period_ms)
            parsed += 1
    for _ in range(5000):
        resource = "".join(rng.choices(path_parts, k=rng.randrange(7)))
        with contextlib.suppress(ConfigError):
            assert describe(FlowRule(resource=resource))
            if pattern := patterns.parse(resource):
                example = "/" + "/".join(pattern.segments).replace("{}", "v")
                assert Matcher([resource], []).match("GET", "", example) == (resource,)
                parsed += 1
    assert parsed > 300
