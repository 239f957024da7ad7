"""Writes docs/operators.md from the op registry, the standard's schemas and the known failures."""

from collections import Counter, defaultdict
from pathlib import Path

import onnx
from node_cases import cases, known_failures
from stepwell.dialects.onnx.opsets import NEWEST_OPSET, NEWEST_OPSETS
from stepwell.frontend.importer import STRINGS_NODE
from stepwell.frontend.upgrades import OLDEST_OPSET
from stepwell.ops import DEFINITIONS

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
COMMAND = "python test/conformance/operator_page.py"
# Ops that have no entry in the registry, with the file that handles them.
UNREGISTERED = {
    "Constant": "frontend/importer.py",
    "If": "evaluator/graph.py",
    "Upsample": "frontend/upgrades.py",
}

TEMPLATE = """\
# Operators

<!-- Written by `{command}`. -->

Stepwell compiles {supported} of the {total} ops of the default domain, in opsets {oldest} to
{newest}. Of the {cases:,} node tests of onnx {version}, {passed:,} pass at its tolerances.
`pytest test/conformance -m ''` runs them, and a sample again with constant inputs and another with
symbolic sizes. [known_failures.txt](../test/conformance/known_failures.txt) gives the reason for
each that fails.

## The default domain

*Versions* are the opsets in which an op's form or meaning changed. An op marked *function body* is
compiled as the nodes that the standard gives for it. A test of an op's expansion counts for that
op.

| op | versions | defined in | node tests that pass |
| --- | --- | --- | --- |
{default_rows}

## Other domains

Any other op is refused by name, unless the model has a function for it or you
[define it](extending.md). So is an opset after these: {other_opsets}.
The ops listed for `ai.onnx` are not in the standard, but early exporters or onnxruntime write them.

| domain | op | defined in | node tests that pass |
| --- | --- | --- | --- |
{other_rows}
"""


def text():
    # Tests register ops of their own, which do not belong on the page.
    files = {
        key: definition.__module__.removeprefix("stepwell.").replace(".", "/") + ".py"
        for key, definition in DEFINITIONS.items()
        if definition.__module__.startswith("stepwell.") and key != STRINGS_NODE
    } | {("", name): path for name, path in UNREGISTERED.items()}
    totals, passes = _test_counts()
    versions = _versions()

    def source(key):
        if key in files:
            return f"[{files[key]}](../{files[key]})"
        schema = None if key[0] else onnx.defs.get_schema(key[1])
        if schema and (schema.has_function or schema.has_context_dependent_function):
            return "function body"
        return None

    def row(key, *first):
        tests = f"{passes[key]} of {totals[key]}" if totals[key] else ""
        return f"| {' | '.join([*first, source(key) or '**not supported**', tests])} |"

    others = sorted(key for key in {*files, *totals} if key[0] or key[1] not in versions)
    other_opsets = [f"{domain} {newest}" for domain, newest in NEWEST_OPSETS.items() if domain]
    return TEMPLATE.format(
        command=COMMAND,
        supported=sum(bool(source(("", name))) for name in versions),
        total=len(versions),
        oldest=OLDEST_OPSET,
        newest=NEWEST_OPSET,
        cases=len(cases()),
        version=".".join(onnx.__version__.split(".")[:2]),
        passed=len(cases().keys() - known_failures()),
        default_rows="\n".join(row(("", name), name, listed) for name, listed in versions.items()),
        other_rows="\n".join(row(key, key[0] or "ai.onnx", key[1]) for key in others),
        other_opsets=", ".join(other_opsets),
    )


def _versions():
    since = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain and schema.since_version <= NEWEST_OPSET:
            since[schema.name].append(schema.since_version)
    return {name: ", ".join(map(str, sorted(versions))) for name, versions in sorted(since.items())}


def _test_counts():
    totals, passes = Counter(), Counter()
    for name, case in cases().items():
        original = cases().get(name.partition("_expanded")[0], case)
        keys = {(node.domain, node.op_type) for node in original.model.graph.node}
        totals.update(keys)
        passes.update(() if name in known_failures() else keys)
    return totals, passes


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
