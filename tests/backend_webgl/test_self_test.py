"""What becomes of a GPU whose driver computes nothing, or only some shaders."""

import json

import pytest

from pretended_gpu import on_a_gpu

pytestmark = pytest.mark.usefixtures("webgl")
DEFAULT = "print(tx.get_backend(), (tx.ones(1) + 1).item(), (tx.ones(1) + 2).item())\n"
TILE = "print(load_backend('webgl')._target.largest_tile)\n"
PASSES = "print(load_backend('webgl').counters()['passes'])\n"


def test_a_sound_gpu_is_the_default_and_is_tested_only_once(tmp_path):
    first, second = (on_a_gpu(PASSES + DEFAULT + TILE, tmp_path) for _ in range(2))
    assert int(first.stdout.split()[0]) >= 6 and not first.stderr
    assert second.stdout.split() == ["0", "webgl", "2.0", "3.0", "8"]
    newer = on_a_gpu(
        "import texelflow_webgl._self_test as t; t.__version__ = '9'\n" + PASSES, tmp_path
    )
    assert int(newer.stdout) >= 6


def test_a_gpu_that_computes_nothing_gives_way_to_cpu_with_one_warning(tmp_path):
    for _ in range(2):  # The second time, from the cache.
        done = on_a_gpu(DEFAULT, tmp_path, "True", PYTHONWARNINGS="always")
        assert done.stdout.split() == ["cpu", "2.0", "3.0"]
        assert done.stderr.count("self-test") == 1 and "a subtraction gave" in done.stderr


def test_by_name_it_warns_and_runs_with_its_usual_target(tmp_path):
    code = f"tx.set_backend('webgl'); tx.set_backend('webgl')\n{TILE}print(tx.get_backend())"
    done = on_a_gpu(code, tmp_path, "True", PYTHONWARNINGS="always")
    assert done.stdout.split() == ["8", "webgl"] and done.stderr.count("may be wrong") == 1


@pytest.mark.parametrize(
    ("skipped", "tile"), [("tile > 4", 4), ("tile > 1 and 'conv' in d.shader.source", 1)]
)
def test_smaller_tiles_are_tried(tmp_path, skipped, tile):
    done = on_a_gpu(DEFAULT + TILE, tmp_path, skipped)
    assert done.stdout.split() == ["webgl", "2.0", "3.0", str(tile)] and not done.stderr


def test_an_error_is_a_cause_too_but_is_not_kept(tmp_path):
    assert "ZeroDivisionError" in on_a_gpu(DEFAULT, tmp_path, "1 / 0").stderr
    assert on_a_gpu(DEFAULT, tmp_path).stdout.startswith("webgl")


def test_a_damaged_or_unwritable_cache_costs_only_another_test(tmp_path):
    on_a_gpu(DEFAULT, tmp_path)
    [verdict] = tmp_path.rglob("*.txt")
    verdict.write_bytes(b"pass\xff")
    for cache in (verdict, tmp_path):  # The first is no folder.
        assert on_a_gpu(DEFAULT, cache, "True").stdout.startswith("cpu")


def test_the_backends_command_shows_the_verdict_and_the_default(tmp_path):
    found = json.loads(on_a_gpu("main(['backends', '--json'])", tmp_path, "True").stdout)
    assert found["webgl"]["details"]["self-test"].startswith("failed: on ")
    assert [name for name in found if found[name].get("default")] == ["cpu"]
