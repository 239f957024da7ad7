"""Every node test of the standard passes, except those that are listed as known failures."""

import graphs
import operator_page
import pytest
from node_cases import KNOWN_FAILURES, cases, failure, known_failures, run, variation_names

NAMES = [*cases(), *variation_names(known_failures())]


# The quick tests take every eighth.
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (n % 8 > 0)) for n, name in enumerate(NAMES)],
)
def test_node(name):
    if name in known_failures():
        # Ten random draws sometimes match the expected ones by chance.
        fails = any(failure(name) for _ in range(5))
        assert fails, f"{name} passes now; take it out of {KNOWN_FAILURES.name}"
        pytest.xfail(known_failures()[name])
    run(name, graphs.TARGET)


def test_the_known_failures_exist():
    assert sorted(known_failures().keys() - set(NAMES)) == []


def test_the_operator_page_is_current():
    current = operator_page.PAGE.read_text(encoding="utf-8")
    assert current == operator_page.text(), f"run `{operator_page.COMMAND}`"
