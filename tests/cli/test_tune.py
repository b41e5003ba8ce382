"""`texelflow tune`, and the profile that it leaves."""

import json

import pytest

from pretended_gpu import on_a_gpu
from texelflow._cli.bench import trials

pytestmark = pytest.mark.usefixtures("webgl")
# One small workload, and a clock by which 4 rows and the compute backend are best.
TUNE = """
from texelflow._cli.bench import trials
from texelflow_webgl import _shader_backend
trials._SCALES = {"matmul-odd": 1}
few = {"largest_tile": [4, 8], "sampled": [0, 1]}
_shader_backend.settings = lambda style: few if style.lanes > 1 else {}
def seconds(entrant):
    target = getattr(entrant.backend, "_target", None)
    return 9 if target is None else 1 + abs(target.largest_tile - 4) - target.compute / 2
trials.Entrant.seconds = seconds
sys.exit(main(["tune", "--seconds", "0"]))
"""
CHOSEN = "print(tx.get_backend(), load_backend('webgl')._target.largest_tile)"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    done = on_a_gpu(TUNE, cache)
    assert (done.returncode, done.stderr) == (0, "")
    return cache, done.stdout, (cache / "profile.json").read_text()


@pytest.fixture
def profile(tuned):
    cache, _, text = tuned
    (cache / "profile.json").write_text(text)
    return cache / "profile.json"


def test_later_processes_use_the_best_settings_and_backend(tuned, profile):
    assert "webgl: largest_tile=4 sampled=0" in tuned[1]
    done = on_a_gpu(CHOSEN, profile.parent)
    assert (done.stdout.split(), done.stderr) == (["gl-compute", "4"], "")
    assert on_a_gpu(CHOSEN, profile.parent, TEXELFLOW_BACKEND="cpu").stdout.split() == ["cpu", "4"]


def test_forgetting(profile):
    done = on_a_gpu(f"main(['tune', '--forget']); {CHOSEN}", profile.parent)
    assert (done.stdout.split(), done.stderr) == (["webgl", "8"], "")


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("}", "", "damaged"),
        ('"settings"', '"options"', "damaged"),
        ('"largest_tile": 4', '"largest_tile": 3', "damaged"),
        ('"largest_tile": 4', '"largest_tile": 4.0', "damaged"),
        ('"largest_tile"', '"lanes"', "damaged"),
        ('"fastest": "', '"fastest": "no-', "damaged"),
        ("OpenGL", "An older OpenGL", "outdated"),
        ('"texelflow": "', '"texelflow": "0.0', "outdated"),
    ],
)
def test_a_bad_profile_is_ignored_with_one_note(profile, old, new, word):
    profile.write_text(profile.read_text().replace(old, new))
    code = f"{CHOSEN}; load_backend('gl-compute')"
    done = on_a_gpu(code, profile.parent, PYTHONWARNINGS="always")
    assert done.stdout.split() == ["webgl", "8"]
    assert done.stderr.count(f"since it is {word}") == 1


def test_a_fast_setting_that_is_wrong_is_not_taken(tmp_path):
    # Right in the self-test, whose draws are small.
    done = on_a_gpu(
        TUNE, tmp_path, "tile == 4 and d.extent[0] * d.extent[1] > 2000 and d.shader.vertex"
    )
    saved = json.loads((tmp_path / "profile.json").read_text())["backends"]
    assert "wrong: matmul-odd differs" in done.stdout
    assert saved["webgl"]["settings"]["largest_tile"] == 8


def test_where_every_setting_is_wrong_the_default_is_cpu(tmp_path):
    done = on_a_gpu(TUNE.replace('"tune"', '"tune", "--json"'), tmp_path, "True")
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["fastest"]) == (1, "cpu")
    assert all(entry["fault"] for entry in printed["backends"].values())
    assert all(trial["fault"] for trial in printed["trials"])


def test_a_fault_that_only_tuning_finds_holds_for_later_processes_until_the_next_tuning(tmp_path):
    large_draws = "textures[d.output].format.nbytes > 100_000"
    assert on_a_gpu(TUNE, tmp_path, large_draws).returncode == 1
    later = on_a_gpu("print(tx.get_backend()); tx.set_backend('webgl')", tmp_path, large_draws)
    assert later.stdout == "cpu\n" and "'webgl' failed its self-test" in later.stderr
    assert on_a_gpu(TUNE, tmp_path).returncode == 0


def test_an_entrant_runs_and_times_the_real_workloads(webgl):
    entrant, before = trials.Entrant(webgl, large=False), webgl.counters()["downloads"]
    assert entrant.fault is None and entrant.seconds() > 0
    assert webgl.counters()["downloads"] - before == len(trials._SCALES)
