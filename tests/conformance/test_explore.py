"""The search is driven by counts of draws here, so that no test depends on the machine's speed."""

import itertools
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from faulty_backends import Faulty, registered
from texelflow._cli.main import main
from texelflow.extend import KERNELS, Kernel, KernelTable, Spec, Trait, read_cases
from texelflow_conformance import _explore, cases, run_case
from texelflow_conformance._entry import ENTRIES, widened
from texelflow_conformance._explore import Exploration
from texelflow_conformance._programs.bounds import Bounds, all_bounds
from texelflow_conformance._programs.judge import _share, attempt_program
from texelflow_conformance._programs.program import MODES, Input, Program, Step
from texelflow_conformance._programs.shrink import shrink_program
from texelflow_conformance._report import Cell
from texelflow_conformance._selection import Selection
from texelflow_conformance._trial import expected


def draws(count, **filters):
    return itertools.islice(Exploration(Selection(**filters), 1e9).cases(), count)


def programs(count, **filters):
    return (x for x in draws(count, **filters) if isinstance(x, Program))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """In this process, each draw takes one second. Gives the status, the text and the results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_explore, "monotonic", itertools.count().__next__)

    def run(*arguments):
        status = main(["conformance", "--json", "r.json", *arguments])
        results = json.loads(Path("r.json").read_text())["results"] if status < 2 else None
        return status, "".join(capsys.readouterr()), results

    return run


@on_cpu_and_webgl
def test_a_right_backend_passes(backend):
    search = Exploration(Selection(), 1e9)
    results = [search.run(case, backend) for case in draws(60)]
    assert [result for result in results if not result.ok] == []
    assert sum(result.status == "passed" for result in results) >= 54


class AtTheLimit(Faulty):
    """Errs by most of what each kernel is allowed, wherever a result is not a whole number."""

    def __init__(self):
        super().__init__()
        self.random, self.kernels = np.random.default_rng(0), KernelTable()
        self.kernels.register(Kernel)(self.run)  # It has them all, so that none is decomposed.

    def run(self, call, inputs):
        entry = ENTRIES[call.kernel.name]
        want, allowed = expected(entry, entry.accuracy, call.kernel, list(map(widened, inputs)))
        if call.outputs[0].dtype != "float32":
            return [np.array(y, spec.dtype) for y, spec in zip(want, call.outputs, strict=True)]
        signs = self.random.choice([-1, 1], want[0].shape if self.random.random() < 0.5 else ())
        with np.errstate(all="ignore"):
            off = np.maximum(allowed[0] - 2.0**-24 * np.abs(want[0]), 0) * 0.99 * signs
            return [
                np.array(want[0] + off * (want[0] % 1 != 0), np.float32),
                *map(np.float32, want[1:]),
            ]


def test_a_backend_that_uses_up_its_accuracy_raises_no_alarm():
    backend, worst = registered(AtTheLimit()), 0
    for program in (x for x in programs(120, seed=3) if x.kernel == "programs"):
        with tx.backend(backend):
            result = attempt_program(program, backend)
        assert result.ok, result.message
        worst = max(worst, result.error)
    assert worst > 0.9


def test_a_result_at_the_end_of_its_bounds_uses_up_no_more_than_all_of_them():
    got = np.float32([1.5])
    bounds = Bounds(np.array([1.5]), np.array([1.5 + 1e-7]), Spec.of(got))
    assert _share("v1", got, bounds) == 1


def chain(x, *kernels):
    steps = [Step(KERNELS[k]() if isinstance(k, str) else k, (i,)) for i, k in enumerate(kernels)]
    return all_bounds(Program([Input(np.float32(x)), *steps], [len(steps)]))[-1]


def test_bounds_span_a_jump_that_rounding_may_cross_and_no_other():
    floors = chain([2, 2.5], "Log", "Exp", "Floor")
    assert (floors.low.tolist(), floors.high.tolist()) == ([1, 2], [2, 2])


def test_a_reference_gets_an_input_as_core_casts_it():
    y = chain([1, 0, 1], KERNELS["Cast"]("bool"), "Softmax")
    np.testing.assert_allclose(y.middle[1], 1 / (1 + 2 * np.e), 1e-6)


def test_what_may_be_nan_is_not_judged_however_it_is_squashed():
    assert chain([0, 1], "Sin", "Log", "Tanh").known.tolist() == [False, True]


def test_most_results_are_held_to_narrow_bounds():
    narrow = []
    for program in programs(90, seed=1):
        plain = (
            program.spelled_out() if program.kernel == "programs" and program.moving else program
        )
        y = all_bounds(plain)[plain.outputs[0]]
        narrow.append(np.mean(y.radius <= 1e-3 * np.nan_to_num(y.size).max(initial=1e-3)))
    assert np.mean(narrow) > 0.85


class Miscompiling(Faulty):
    """Spoils a node of a graph if `applies(node, the nodes that made its inputs)`."""

    def __init__(self, applies, spoil):
        super().__init__()
        self.applies, self.spoil = applies, spoil

    def compile(self, graph):
        makers = {slot: node for node in graph.nodes for slot in node.outputs}

        def compiled(node):
            if not self.applies(node, [makers[s] for s in node.inputs if s in makers]):
                return node
            right = node.call.function

            def wrong(k, *inputs):
                return self.spoil(right, k, *inputs)

            return replace(node, call=replace(node.call, function=wrong))

        return super().compile(replace(graph, nodes=tuple(map(compiled, graph.nodes))))


def is_arithmetic(node):
    return Trait.ELEMENTWISE in node.call.kernel.traits and node.call.kernel.name != "Select"


def half_precision_in_a_chain():
    def rounded(right, k, *inputs):
        return right(k, *(np.float16(x).astype("f") if x.dtype == "f" else x for x in inputs))

    return Miscompiling(
        lambda n, makers: is_arithmetic(n) and any(map(is_arithmetic, makers)), rounded
    )


def a_slice_misread_by_a_sum():
    return Miscompiling(
        lambda n, makers: (
            n.call.kernel.name == "Sum"
            and any(m.call.kernel.name in ("Slice", "StridedSlice", "Reverse") for m in makers)
        ),
        lambda right, k, x: right(k, x * (np.arange(x.shape[-1]) > 0).astype(x.dtype)),
    )


class IgnoringStrides(Faulty):
    """Keeps views, and its Exp reads their storage in order."""

    def run(self, call, inputs):
        if call.kernel.name == "Exp":
            inputs = [x.ravel("K").reshape(x.shape) for x in inputs]
        return self.cpu.run(call, inputs)


def a_flip_on_the_way_back():
    return Faulty("BroadcastTo", lambda right, k, x: right(k, np.flip(x)))


@pytest.mark.parametrize(
    ("factory", "filters", "longest"),
    [
        (half_precision_in_a_chain, {}, 2),
        (a_slice_misread_by_a_sum, {"kernels": ["Sum"]}, 2),
        (IgnoringStrides, {"kernels": ["Exp"]}, 2),
        (a_flip_on_the_way_back, {"kernels": ["Sum"], "checks": ["gradient"]}, 1),
    ],
)
def test_a_fault_that_no_plain_call_shows_is_found_and_shrunk(factory, filters, longest):
    backend = registered(factory())
    listed = cases(filters.get("kernels", ["Add"]), quick=True)
    assert all(run_case(case, backend).ok for case in listed if case.check != "gradient")
    with tx.backend(backend):
        tried = ((x, attempt_program(x, backend)) for x in programs(400, **filters))
        program, result = next(pair for pair in tried if not pair[1].ok)
    small, found = shrink_program(program, result)
    assert (found.status, found.error) == ("failed", np.inf)
    assert len(small.steps) <= longest
    assert sum(x.size for x in small.specs) <= 40
    assert attempt_program(small, "cpu").status == "passed"


def test_every_mode_is_drawn_and_a_seed_draws_the_same_again():
    first, again = ([(x.mode, x.listing()) for x in programs(70, seed=2)] for _ in range(2))
    assert first == again
    assert {mode for mode, _ in first} == set(MODES)


def test_each_failure_is_printed_with_a_command_that_replays_it(run):
    backend = registered(Faulty("Relu", lambda right, k, x: np.abs(x)))
    status, text, results = run(
        "-b", backend, "-k", "Relu", "--explore", "16", "--seed", "4", "--html", "r.html"
    )
    shrunk = {bool(r["shrunk"]["file"]): r for r in results if r.get("shrunk")}
    assert (status, len(results), {r["kernel"] for r in results}) == (1, 16, {"Relu"})
    assert read_cases(shrunk[True]["shrunk"]["file"])[0].inputs["x"].size == 1
    assert "= Relu() of v0\n    return v1\n" in text
    assert "= Relu() of v0" in Path("r.html").read_text()
    for failure in (r for r in results if "replay" in r):
        status, _, [again] = run(*shlex.split(failure["replay"])[2:])
        assert (status, again["case_id"]) == (1, failure["case_id"])


def test_the_row_of_programs_shows_those_that_passed_beside_a_skipped_one():
    tried = [attempt_program(x, "cpu") for x in programs(60, seed=1) if x.kernel == "programs"]
    skipped = replace(tried[0], status="skipped")
    assert str(Cell.of([*tried, skipped])) == str(Cell.of(tried)) != "skipped"
    assert str(Cell.of([skipped])) == "skipped"


def test_without_a_seed_each_run_draws_anew(run):
    scopes = {
        run("-b", registered(Faulty()), "--explore", "1")[1].split("seed ")[1][:9] for _ in "ab"
    }
    assert len(scopes) == 2


def test_a_declared_failure_excuses_draws_and_demands_none(run):
    backend = Faulty("Relu", lambda right, k, x: np.abs(x))
    backend.expected_failures = {"Relu-*": "a sign is lost", "Neg-*": "not yet tried"}
    status, _, results = run(
        "-b", registered(backend), "-k", "Relu,Neg", "--explore", "12", "--seed", "0"
    )
    judged = {r["status"] for r in results} - {"skipped"}
    assert (status, judged) == (0, {"passed", "expected failure"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--explore 0", "above 0"),
        ("--explore nan", "above 0"),
        ("--explore 1 -k Abs -f reduce", "no case passes"),
        ("--explore 1 -k Unique --check jit", "no case passes"),
        ("--explore 1 --id Abs-*", "draw no case 'Abs-*'"),
    ],
)
def test_bad_use_is_refused(run, arguments, message):
    status, text, _ = run("-b", "cpu", *arguments.split())
    assert (status, message in text) == (2, True)


def test_a_crash_fails_one_draw_and_the_search_goes_on(run, tmp_path, monkeypatch):
    (tmp_path / "fragile_backend.py").write_text(
        "import os, texelflow_cpu\n"
        "class Fragile(texelflow_cpu.CpuBackend):\n"
        "    def compile(self, graph):\n"
        "        os._exit(7)\n"
    )
    (package := tmp_path / "fragile-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: fragile\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[texelflow.backends]\nfragile = fragile_backend:Fragile\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("texelflow_conformance._workers._MAX_CRASHES", 2)
    status, text, results = run("-b", "fragile", "-k", "Abs", "--explore", "600", "--seed", "1")
    failed = [r for r in results if r["status"] == "failed"]
    assert (status, len(failed)) == (1, 2)
    assert all(r["message"].startswith("the process died: exit status 7") for r in failed)
    drawn = draws(len(results), seed=1, kernels=["Abs"])
    assert sorted(r["case_id"] for r in results) == sorted(x.id for x in drawn)
    assert "Abs() of v" in text
