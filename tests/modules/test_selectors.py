import json
import time
from pathlib import Path

import pytest

from jaxdelay.modules import expand

CASES = json.loads(Path(__file__).with_name("selectors.json").read_text())


def levels(case):
    return [tuple(port) for port in case["levels"]]


@pytest.mark.parametrize("case", CASES["valid"], ids=lambda case: case["selector"])
def test_expands_as_neurokernel_does(case):
    assert expand(case["selector"]) == levels(case)


@pytest.mark.parametrize("case", CASES["wildcard"], ids=lambda case: case["selector"])
def test_wildcards_match_but_do_not_expand(case):
    assert expand(case["selector"], among=CASES["wildcard_ports"]) == levels(case)
    with pytest.raises(ValueError, match="wildcard"):
        expand(case["selector"])


@pytest.mark.parametrize(
    "selector", CASES["invalid"] + [case["selector"] for case in CASES["accepted_but_likely_typos"]]
)
def test_refuses_mistakes_and_likely_typos(selector):
    with pytest.raises(ValueError, match=r"At character \d+"):
        expand(selector)


def test_an_error_points_at_the_place():
    with pytest.raises(ValueError, match="character 8") as error:
        expand("/lam[0,a]")
    text, pointer = str(error.value).splitlines()[1:]
    assert text[pointer.index("^")] == "a"


def test_matching_is_by_prefix_across_depths():
    ports = "/a,/a/x,/a[3]/y,/b[1]"
    assert expand("/a", among=ports) == [("a",), ("a", "x"), ("a", 3, "y")]
    assert expand("/a/*", among=ports) == [("a", "x"), ("a", 3, "y")]
    assert expand("/*[2:]", among=ports) == [("a", 3, "y")]
    assert expand("", among=ports) == expand("/*", among="") == []


def test_levels_attach_to_ports_of_unlike_depth():
    assert expand("(/a,/b/c)/x") == [("a", "x"), ("b", "c", "x")]


def test_a_long_list_needs_no_deep_recursion():
    assert expand(",".join(f"/p[{k}]" for k in range(3000))) == [("p", k) for k in range(3000)]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("/a[0:999999999999]", "at most 20,000,000"),
        ("/a[0:5000][0:5000]", "25,000,000 ports"),
        ("/a[0:15000000],/b[0:15000000]", "30,000,000 ports"),
        ("+".join(["(/a,/b)"] * 30), "at most 20,000,000"),
        ("(" * 5000 + "/a" + ")" * 5000, "32 deep"),
        ("/a" * 40, "33 levels"),
        ("/a[" + "9" * 5000 + "]", "18 digits"),
    ],
    ids=lambda text: text[:20],
)
def test_too_much_is_refused_at_once(selector, message):
    start = time.process_time()
    with pytest.raises(ValueError, match=message):
        expand(selector)
    assert time.process_time() - start < 0.5
