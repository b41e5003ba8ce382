import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import texelflow as tx
from faulty_backends import HIDDEN_FAULTS, KERNEL_FAULTS, Faulty, registered, swapped
from texelflow._cli.main import main
from texelflow.extend import KERNELS, KernelTable, SavedCase, read_cases, save_case, write_cases
from texelflow_conformance import cases, run_case, shrink
from texelflow_conformance._selection import Selection
from texelflow_conformance._session import Job, Runner
from texelflow_conformance._source import Source
from texelflow_conformance._workers import _shares


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, printed = main(["conformance", *arguments]), capsys.readouterr()
        return status, printed.out or printed.err

    return run


def test_a_clean_run_prints_a_plain_table_and_leaves_no_files(run, tmp_path):
    status, text = run("-b", "cpu", "-k", "abs,LinSpace", "-k", "Unique*")
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}
    assert (rows["kernel"], rows["Unique"]) == (["cpu"], ["exact", "host"])
    assert (rows["Abs"][1], rows["LinSpace"][1]) == ("native", "decomposed")
    count = len(list(cases(["Abs", "LinSpace", "Unique"])))
    assert (status, text.splitlines()[-1]) == (0, f"{count} passed, 0 failed")
    assert "\x1b" not in text
    assert list(tmp_path.iterdir()) == []


def test_filters_combine(run):
    _, text = run(
        "-b", "cpu", "-f", "reduce", "-k", "M*", "--check", "jit", "--json", "--in-process"
    )
    report, _ = json.JSONDecoder().raw_decode(text)
    assert set(report["kernels"]) == {"Max", "Mean", "Min"}
    assert {result["check"] for result in report["results"]} == {"jit"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-k Conv2E", "no kernel matches 'Conv2E'; try Conv2D"),
        ("-f nothing", "no family matches"),
        ("--check speed", "no check matches"),
        ("-k Abs -f reduce", "no case passes"),
        ("-k Abs --id Abs-0", "no case passes"),
        ("-b metal", "unknown backend 'metal'"),
        ("--seed -1", "0 or more"),
        ("--cases missing.jsonl", "missing.jsonl"),
        ("--html .", "directory"),
    ],
)
def test_bad_use_is_refused_before_anything_runs(run, arguments, message):
    status, text = run(*arguments.split())
    assert (status, message in text, "passed" in text) == (2, True, False)


FAULTS = {
    **{name: (k, lambda k=k, f=fault: Faulty(k, f)) for name, (k, fault) in KERNEL_FAULTS.items()},
    **{name: (kernel, factory) for name, (kernel, _, factory) in HIDDEN_FAULTS.items()},
}


@pytest.mark.parametrize(
    "name",
    [
        "swapped operands",
        "negative zero lost",
        "bad indices clamped",
        "tiles read as rows",
        "a replay with its first inputs baked in",
        "a fault that only a gradient meets",
    ],
)
def test_the_printed_command_replays_a_failure_from_a_small_file(run, name):
    kernel, factory = FAULTS[name]
    status, text = run("-b", registered(factory()), "-k", kernel)
    [command] = [line.partition("replay: ")[2] for line in text.splitlines() if "replay: " in line]
    arguments = command.split()[2:]  # With no quotes, every shell reads it alike.
    [saved] = read_cases(arguments[-1])
    assert status == 1
    assert sum(x.size for x in saved.inputs.values()) <= 4
    status, text = run(*arguments)
    assert (status, text.splitlines()[-1]) == (1, "0 passed, 1 failed")
    assert run_case(saved, "cpu").status == "passed"


@pytest.mark.parametrize(
    ("name", "most"), [("a flipped filter", 12), ("a last partial tile left out", 10)]
)
def test_shrinking_cuts_axes_that_belong_together(name, most):
    kernel, factory = FAULTS[name]
    backend = registered(factory())
    case = next(case for case in cases([kernel]) if not run_case(case, backend).ok)
    small, result = shrink(case, backend)
    assert result.error > 1
    assert sum(x.size for x in small.example.inputs) <= most < case.example.inputs[0].size


def test_a_shrunk_failure_shows_its_input_values(run):
    def halves_rounded_up(right, k, x):
        return np.floor(x + 0.5)

    backend = registered(Faulty("Round", halves_rounded_up))
    _, text = run("-b", backend, "-k", "Round", "--quick", "--json", "r.json")
    [shrunk] = [
        r["shrunk"] for r in json.loads(Path("r.json").read_text())["results"] if r.get("shrunk")
    ]
    [line] = shrunk["listing"]
    assert f"    {line}\n" in text
    values = np.float32(json.loads(line.removeprefix("x = ")))
    np.testing.assert_array_equal(values, read_cases(shrunk["file"])[0].inputs["x"], strict=True)


def test_the_reports_agree_and_keep_a_backends_words_as_text(run):
    def raising(right, k, x):
        raise RuntimeError("<script>\x1b[2J [bold]")

    files = ["--json", "out/r.json", "--junit", "r.xml", "--html", "r.html"]
    status, text = run("-b", registered(Faulty("Abs", raising)), "-k", "Abs,Neg", *files)
    report, page = json.loads(Path("out/r.json").read_text()), Path("r.html").read_text()
    root = ElementTree.parse("r.xml").getroot()
    assert (status, report["ok"]) == (1, False)
    assert text.endswith(f"{report['passed']} passed, {report['failed']} failed\n")
    assert len(root.findall(".//failure")) == int(root.get("failures")) == report["failed"] > 0
    assert page.count('<summary class="bad">') == report["failed"]
    assert int(root.get("tests")) == len(report["results"])
    assert "<script>\\x1b[2J [bold]" in text
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page


def test_case_files_hold_values_errors_and_gradients(run):
    x = np.float32([-1, 2])
    common = {"kernel": "Abs", "attrs": {}, "inputs": {"x": x}}
    written = [
        SavedCase(id="right", outputs=[abs(x) + 1e-5], **common),
        SavedCase(id="off", outputs=[abs(x) + 1e-3], **common),
        SavedCase(id="reshaped", outputs=[abs(x)[None]], **common),
        SavedCase(id="accepted", error=True, **common),
        SavedCase(id="refused", error=True, **common | {"attrs": {"axis": 1}}),
        SavedCase(id="misspelt", error=True, **common | {"kernel": "Abz"}),
        SavedCase(id="slope", dy=[x], grads={"x": abs(x)}, **common),
        SavedCase(id="wrong slope", dy=[x], grads={"x": x}, **common),
    ]
    write_cases("c.jsonl.gz", written)
    assert run("-b", "cpu", "--cases", "c.jsonl.gz", "--json", "r.json")[0] == 1
    results = json.loads(Path("r.json").read_text())["results"]
    passed = {result["case_id"] for result in results if result["status"] == "passed"}
    assert (len(results), passed) == (8, {"right", "refused", "slope"})


def test_a_report_never_replaces_the_case_file(run):
    save_case("c.jsonl", KERNELS["Abs"](), [-1.0], [1.0])
    assert run("--cases", "c.jsonl", "--json", "c.jsonl")[0] == 2
    assert len(read_cases("c.jsonl")) == 1


def declaring(expected_failures, fault=swapped):
    backend = Faulty("Sub", fault)
    backend.expected_failures = expected_failures
    return registered(backend)


def statuses(backend, kernel="Sub"):
    return {run_case(case, backend).status for case in cases([kernel])}


def test_an_expected_failure_is_excused_and_an_unexpected_pass_is_not():
    failing = [c for c in cases(["Sub"]) if not run_case(c, declaring({})).ok]
    declared = {case.id: "operands are swapped" for case in failing if case.check == "values"}
    assert statuses(declaring(declared)) == {"passed", "expected failure"}
    mended = declaring(declared, lambda right, *call: right(*call))
    assert statuses(mended) == {"passed", "unexpected pass"}


def test_an_expected_failure_that_names_no_case_fails_a_whole_run(run, monkeypatch):
    entries = sys.modules["texelflow_conformance._entry"].ENTRIES
    for name in set(entries) - {"Abs"}:
        monkeypatch.delitem(entries, name)
    status, text = run("-b", declaring({"Abz-*": "a typo"}, lambda right, *call: right(*call)))
    assert (status, "Abz-*" in text, text.endswith(" 1 failed\n")) == (1, True, True)


def test_a_backend_with_one_kernel_can_check_it_and_declare_the_rest():
    backend = Faulty()
    backend.kernels, backend.expected_failures = KernelTable(), {"Conv3D-*": "not written yet"}
    backend.kernels.register(KERNELS["Floor"])(lambda k, x: np.floor(x))
    name = registered(backend)
    assert statuses(name, "Conv3D") == {"passed", "skipped", "expected failure"}
    assert "unsupported" in statuses(name, "Conv2D")
    plain = [case for case in cases(["Floor"]) if case.check != "gradient"]
    assert {run_case(case, name).status for case in plain} == {"passed", "skipped"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the backend "dying", which does `action` in Abs where `condition` holds of x."""

    def install(condition, action="os._exit(7)"):
        (tmp_path / "dying_backend.py").write_text(
            "import os, signal, time, texelflow_cpu\n"
            "class Dying(texelflow_cpu.CpuBackend):\n"
            "    def run(self, call, inputs):\n"
            "        x = inputs[0] if call.kernel.name == 'Abs' else None\n"
            f"        if x is not None and {condition}:\n"
            f"            {action}\n"
            "        return super().run(call, inputs)\n"
        )
        (package := tmp_path / "dying-1.dist-info").mkdir()
        (package / "METADATA").write_text("Name: dying\nVersion: 1\n")
        entry = "[texelflow.backends]\ndying = dying_backend:Dying\n"
        (package / "entry_points.txt").write_text(entry)
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_a_backend_that_keeps_crashing_still_gets_a_report(run, install, monkeypatch):
    install("x.size > 20")
    monkeypatch.setattr("texelflow_conformance._workers._MAX_CRASHES", 2)
    status, text = run("-b", "dying", "-b", "cpu", "-k", "Abs", "--json")
    results = json.loads(text)["results"]
    messages = [r["message"] for r in results if r["status"] == "failed"]
    assert status == 1 and len(messages) == 2 and "later cases did not run" in messages[1]
    assert sum(r["backend"] == "cpu" for r in results) == len(list(cases(["Abs"])))


def test_cpu_gets_each_case_once_in_the_processes_of_a_backend_that_crashes(
    run, install, monkeypatch, tmp_path
):
    install("x.size > 20")
    monkeypatch.setattr("texelflow_conformance._workers._MAX_CRASHES", 2)
    monkeypatch.setattr("texelflow_conformance._workers._GOOD_COMPANY", ["dying"])
    monkeypatch.setattr("texelflow_conformance._workers._MAX_WORKERS", 1)
    families = {"unary": "Abs", "sets": "Unique"}

    def two_shares(job):
        shares = [
            s for s in _shares(job) if {*s.source.selection.kernel_names()} & {"Abs", "Unique"}
        ]
        assert len(shares) == len(families)
        return shares

    monkeypatch.setattr("texelflow_conformance._workers._shares", two_shares)
    results = json.loads(run("-b", "cpu", "-b", "dying", "--quick", "--json")[1])["results"]
    ids = {
        name: [r["case_id"] for r in results if r["backend"] == name] for name in ("cpu", "dying")
    }
    expected = [case.id for case in Selection(families=list(families), quick=True)]
    assert sorted(ids["cpu"]) == sorted(expected)
    assert any(id.startswith("Unique") for id in ids["dying"]) and len(ids["dying"]) < len(expected)


def test_each_case_is_announced_although_cpu_runs_ahead(tmp_path, monkeypatch):
    announced, seen = [], []

    def run(self, case, backend):
        seen.append((backend, announced[-1], case.id))
        return run_case(case, backend)

    monkeypatch.setattr(Source, "run", run)
    name, source = registered(Faulty()), Source(Selection(kernels=["Abs"]))
    job = Job(name, source, tmp_path, start=3, with_cpu=True)
    assert all(outcome.result.ok for outcome in Runner(announced.append).outcomes(job))
    numbered = [(position, case.id) for position, case in enumerate(cases(["Abs"]))][3:]
    assert sorted(seen) == [(backend, *each) for backend in ("cpu", name) for each in numbered]
    assert [backend for backend, *_ in seen[:2]] == ["cpu", "cpu"]


def test_a_silent_case_is_named(install, monkeypatch, capsys):
    install("x.shape == (5, 3)", "time.sleep(2.5)")
    monkeypatch.setattr("texelflow_conformance._workers._SILENCE", 0.5)
    [slow] = [
        c for c in cases(["Abs"]) if (c.check, c.example.specs[0].shape) == ("values", (5, 3))
    ]
    assert main(["conformance", "-b", "dying", "-k", "Abs", "--id", slow.id]) == 0
    assert f"dying: still at {slow.id} after" in capsys.readouterr().err


def test_ctrl_c_shows_the_failures_so_far_and_writes_no_report(run, tmp_path):
    def interrupted(right, k, x):
        if x.shape == (3, 2, 4):
            raise KeyboardInterrupt
        return x

    status, text = run(
        "-b", registered(Faulty("Neg", interrupted)), "-k", "Neg", "--json", "r.json"
    )
    assert status == 130 and "replay: " in text and "cases had failed" in text
    assert not (tmp_path / "r.json").exists()


def test_a_crash_fails_one_case_and_the_run_goes_on(run, install, tmp_path):
    install("x.shape == (5, 3)")
    status, text = run("-b", "dying", "-k", "Abs,Neg", "--check", "values")
    count = sum(case.check == "values" for case in cases(["Abs", "Neg"]))
    assert (status, text.splitlines()[-1]) == (1, f"{count - 1} passed, 1 failed")
    assert "the process died: exit status 7" in text
    [file] = (tmp_path / "texelflow-failures").iterdir()
    assert read_cases(file)[0].inputs["x"].shape == (5, 3)


def test_the_pytest_plugin_runs_the_same_cases(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from faulty_backends import *\nregister_backend('mine', lambda: Faulty('Sub', swapped))\n"
    )
    options = "-p texelflow_conformance.pytest_plugin --conformance-backend mine"
    path = os.pathsep.join([*sys.path])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *options.split(), "--conformance-kernel=Sub"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    backend = declaring({})
    verdicts = [run_case(case, backend).ok for case in cases(["Sub"])]
    assert f"{verdicts.count(False)} failed, {verdicts.count(True)} passed" in done.stdout


def test_a_kernel_whose_extra_is_missing_is_skipped_and_not_claimed(run):
    def lacking(right, k, x):
        raise tx.MissingExtraError("install the extra")

    status, text = run("-b", registered(Faulty("Abs", lacking)), "-k", "Abs")
    assert (status, text.splitlines()[1].split()) == (0, ["Abs", "skipped"])
    assert "skipped: install the extra" in text


def test_a_faulty_kernel_is_listed_before_those_that_are_built_from_it(run):
    _, text = run("-b", declaring({}), "-k", "LinSpace,Sub")
    assert 0 < text.index(" Sub-") < text.index(" LinSpace-")


def test_processes_share_out_every_kernel_once(tmp_path):
    shares = _shares(Job("cpu", Source(Selection()), tmp_path))
    names = [name for job in shares for name in job.source.selection.kernel_names()]
    assert len(shares) > 4 and sorted(names) == Selection().kernel_names()
    # The slow ones start early, so that no process is left to finish one alone.
    assert max(map(names.index, ("Conv2D", "BatchMatMul", "Cumsum"))) < names.index("TopK")
