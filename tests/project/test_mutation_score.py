import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mutation.sites import (
    Mutant,
    glsl_sites,
    python_sites,
    read_sources,
    shuffled_mutants,
    sites_in,
)

SCRIPT = Path(__file__).parents[2] / "scripts" / "mutation_score.py"
SOURCES = read_sources()
forks = pytest.mark.skipif(sys.platform != "linux", reason="the script needs fork")


def edits(sites, source):
    return {Mutant(s, new).applied(source) for s in sites("", source) for new in s.replacements}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a << b < c; // 1 < 2", {"a << b <= c; // 1 < 2"}),
        ("return -min(a, b) + c;", {"return min(a, b) + c;", "return -max(a, b) + c;",
                                    "return -min(a, b) - c;"}),
        ("x = vec4(1e-3, 0, 0xfu);", {"x = vec4(1e-3, 1, 0xfu);", "x = vec4(1e-3, (-1), 0xfu);",
                                      "x = vec4(1e-3, 0, 0x10u);", "x = vec4(1e-3, 0, 0xeu);"}),
        ("y = select(f(a, b), g(c, d), e);", {"y = (g(c, d));", "y = (e);"}),
        ("y = f(a, g(b) == c ? d : e);", {"y = f(a, true ? d : e);", "y = f(a, false ? d : e);"}),
        ("vec4 select(bvec4 a, vec4 b, vec4 c) { i++; }", set()),
    ],
)  # fmt: skip
def test_glsl_edits(source, expected):
    assert edits(glsl_sites, source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("y = 'é', a < b", {"y = 'é', (a <= b)"}),
        ("y += x.min()", {"y -= x.min()", "y += (x.max)()"}),
        ("y = x[-1]", {"y = x[(1)]", "y = x[-(2)]", "y = x[-(0)]"}),
        ("y = np.where(c, a, b) * 0.5", {"y = (a) * 0.5", "y = (b) * 0.5"}),
        ("y = a if True else b", {"y = (a)", "y = (b)"}),
    ],
)
def test_python_edits(source, expected):
    assert edits(python_sites, source) == expected


def test_a_site_knows_whether_the_import_or_a_call_runs_it():
    source = "A = 1\nf = lambda: 2\ndef g(a=3):\n    return (\n        4)\n"
    lines = [list(site.lines) for site in python_sites("", source)]
    assert lines == [[], [2], [], [4, 5]]


def test_a_seed_orders_all_sites():
    sites = sites_in(SOURCES)
    first, again, other = (shuffled_mutants(sites, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len({mutant.id for mutant in first}) == len(sites)
    assert {mutant.site for mutant in other} == set(sites)
    assert any("templates/" in site.file for site in sites)


def mutant_id(file, result):
    """Of the one mutant whose source holds this text."""
    source = SOURCES[file]
    mutants = [Mutant(s, new) for s in sites_in({file: source}) for new in s.replacements]
    [found] = [mutant for mutant in mutants if result in mutant.applied(source)]
    return found.id


def score(folder, *arguments):
    command = [sys.executable, SCRIPT, folder, "--jobs=1", *arguments]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    [log] = folder.rglob("outcomes.jsonl")
    return run, dict(map(json.loads, log.read_text().splitlines()))


@forks
def test_numpy_mutants_are_judged_and_a_second_run_resumes(tmp_path):
    file = "texelflow_cpu/_kernels/unary.py"
    wrong = mutant_id(file, "np.asarray(np.divide((2), y")
    unreached = mutant_id(file, "np.subtract((x >= 0)")
    arguments = [
        "--backends=cpu",
        "--kernels=Sigmoid",
        "--patience=0.5",
        "--only",
        wrong,
        unreached,
    ]
    run, outcomes = score(tmp_path, *arguments)
    assert outcomes[wrong]["verdict"] == "killed"
    assert (outcomes[unreached]["verdict"], outcomes[unreached]["reaching"]) == ("unproven", 0)
    assert "all: killed 1 of 1 (100.0%); 1 without a witness" in run.stdout
    assert "+ kernels.Sign: lambda x: np.subtract((x >= 0)" in run.stdout
    again, _ = score(tmp_path, *arguments)
    assert (again.stdout, again.stderr) == (run.stdout, "")
    assert read_sources() == SOURCES


@forks
def test_a_shader_mutant_is_killed(tmp_path):
    wrong = mutant_id("texelflow_shaders/unary.glsl", "op_relu(ivec4 x) { return min(")
    _, outcomes = score(tmp_path, "--backends=webgl", "--kernels=Relu", "--only", wrong)
    assert outcomes[wrong]["verdict"] == "killed"
    assert re.match(r"Relu\(\) on \[u?int", outcomes[wrong]["message"])


@forks
@pytest.mark.parametrize(
    ("replacement", "verdict", "message"),
    [
        ("[0 for _ in iter(int, 1) if 0]", "killed", "it hangs"),
        ("__import__('os').abort()", "killed", "Aborted"),
        ("np.ones(2**31)", "killed", "MemoryError"),
        ("(", "invalid", "does not import"),
        ("np.where(np.abs(x) > 1e-25, 1, 1 + (np.abs(x) > 1e-35))", "missed", "expected"),
    ],
)
def test_the_fates_of_mutants(tmp_path, replacement, verdict, message):
    """Stands for the first 1 of a sigmoid. The last is wrong only where the suite has no value."""
    program = f"""
import sys, mutation_score as script
from mutation.sites import Mutant
file = "texelflow_cpu/_kernels/unary.py"
start = script.read_sources()[file].index("1, y, out=y")
def only(sites, seed):
    site = next(s for s in sites if (s.file, s.start) == (file, start))
    return [Mutant(site._replace(replacements=({replacement!r},)), {replacement!r})]
def few_cases(kernels, cases=script.cases):
    return [c for c in cases(kernels, quick=True) if all(x.size == 15 for x in c.example.inputs)]
script.shuffled_mutants, script.cases = only, few_cases
script.main()
"""
    arguments = [tmp_path, "--backends=cpu", "--kernels=Sigmoid", "--hang=1"]
    command = [sys.executable, "-c", program, *arguments]
    run = subprocess.run(command, cwd=SCRIPT.parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    [log] = tmp_path.rglob("outcomes.jsonl")
    _, outcome = json.loads(log.read_text())
    assert outcome["verdict"] == verdict
    assert message in outcome["message"]
