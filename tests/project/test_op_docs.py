"""docs/kernels.md and docs/ops.md say what is so."""

import functools
import re

import texelflow as tx
from conftest import GPU_BACKENDS, ROOT, started
from kernel_page import BUILT_IN, ops_of, page, route
from op_table import OPS, with_every_op
from primitive_page import contracts
from texelflow.extend import KERNELS, HostKernel
from tfjs import tfjs  # noqa: F401

DOCS = ROOT / "docs"
MANUAL = (DOCS / "ops.md").read_text()
RENAMED = MANUAL.partition("| TensorFlow.js | texelflow |")[2].partition("\n\n")[0]


def test_the_kernel_page_is_current():
    for name in GPU_BACKENDS:
        started(name)
    assert (DOCS / "kernels.md").read_text() == page(), "run python scripts/update_lists.py"


def test_the_contracts_of_the_forty_primitives_are_current():
    text = (DOCS / "primitives.md").read_text()
    assert text == contracts(), "run python scripts/update_lists.py"
    assert text.count("\n### ") == 40


def test_every_kernel_has_a_public_op_and_every_op_a_docstring():
    assert [kernel for kernel in BUILT_IN if not ops_of(kernel)] == []
    assert [name for name in OPS if not getattr(tx, name).__doc__] == []


def test_only_host_kernels_run_on_the_host(backend):
    on_host = {name for name in BUILT_IN if route(name, backend) == "host"}
    assert on_host == {name for name in BUILT_IN if issubclass(KERNELS[name], HostKernel)}


def test_the_examples_of_the_manual_run(backend):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert blocks
    try:
        exec("\n".join(blocks), {})
    finally:
        tx.set_seed(None)


def test_the_manual_lists_every_op_once():
    table = MANUAL.partition("## Ops by family\n\n")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted({*OPS, "tensor"})


def test_the_script_puts_a_missing_op_beside_its_kin():
    assert with_every_op(MANUAL) == MANUAL
    assert with_every_op(MANUAL.replace("`cumsum` `cumprod` |", "`cumsum` `gone` |")) == MANUAL
    assert "| Scan | `cum" in with_every_op(MANUAL.replace(" `cumsum` `cumprod` |", " |"))


def test_our_names_in_the_table_of_renamed_ops_exist():
    names = re.findall(r"`tx\.([\w.]+)`", RENAMED)
    assert names
    for name in names:
        assert callable(functools.reduce(getattr, name.split("."), tx))


def by_the_manuals_rule(name):
    name = name.rpartition(".")[2].removesuffix("Async")
    name = re.sub(r"(?<=[a-z\d])[A-Z]", r"_\g<0>", name).lower()
    return name if name in OPS else re.sub(r"\dd$", "", name)


def test_every_op_of_tfjs_follows_the_rule_or_is_in_the_manual(tfjs):  # noqa: F811
    # Functions that TensorFlow.js wraps as ops have names that end in __op.
    found = tfjs.run("""
        const spaces = ['image', 'linalg', 'signal', 'sparse', 'string', 'fused', 'math'];
        const entries = (space, prefix) => Object.entries(space).map(
            ([name, f]) => [prefix + name, prefix != '' || /__op$/.test(f?.name)]);
        const nested = spaces.flatMap(name => entries(tf[name], name + '.'));
        return Object.fromEntries([...entries(tf, ''), ...nested]);
    """)
    assert set(re.findall(r"`tf\.([\w.]+)`", RENAMED)) <= found.keys()
    ops = [name for name, is_op in found.items() if is_op]
    assert len(ops) > 150
    mentioned = {by_the_manuals_rule(name) for name in re.findall(r"`tf\.([\w.]+)`", MANUAL)}
    assert [name for name in ops if by_the_manuals_rule(name) not in OPS | mentioned] == []
