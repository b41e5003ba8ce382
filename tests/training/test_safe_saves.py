"""model.save leaves a whole model and harms no other file, whatever goes wrong or on beside it."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import texelflow as tx
from conftest import with_modes
from texelflow._base import sharing, writing
from texelflow._formats import files as files_module
from texelflow._training import folder as folder_module
from texelflow._training.formats import saved
from tfjs import tfjs as tfjs
from training_cases import (
    state,
    trained,
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_save_killed_at_any_line_leaves_a_whole_model(tmp_path):
    old, new, folder, moments = trained(1), trained(2), tmp_path / "model", []
    old.save(folder)

    def note_what_a_kill_would_leave(frame, event, argument):
        if frame.f_code.co_filename not in (folder_module.__file__, writing.__file__):
            return None
        if (files := contents(folder)) not in moments:
            moments.append(files)
            shutil.copytree(folder, tmp_path / str(len(moments)))
        return note_what_a_kill_would_leave

    earlier = sys.gettrace()
    sys.settrace(note_what_a_kill_would_leave)
    try:
        new.save(folder)
    finally:
        sys.settrace(earlier)
    left = [tmp_path / str(i + 1) for i in range(len(moments))]
    found = [state(tx.load_model(copy)) for copy in left]
    assert len(left) > 9 and [key for key, _ in itertools.groupby(found)] == [
        *map(state, (old, new))
    ]
    for copy in left:
        new.save(copy)
        assert contents(copy) == contents(folder)


@pytest.mark.parametrize("files_that_fit", range(3))
def test_a_full_disk_leaves_the_folder_as_it_was(files_that_fit, tmp_path, monkeypatch):
    trained(1).save(tmp_path)
    before, written = contents(tmp_path), itertools.count()

    def fsync(descriptor):
        if not os.path.isdir(descriptor) and next(written) == files_that_fit:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        trained(2).save(tmp_path)
    assert contents(tmp_path) == before


def test_a_save_removes_only_its_own_unused_shards(tmp_path):
    for name in ("weights.bin", "group1-shard1of1.bin", "texelflow-notes.bin", "metadata.json"):
        (tmp_path / name).write_text("mine")
    (first := trained(1)).save(tmp_path)
    shutil.copy(tmp_path / "model.json", tmp_path / "model.json.bak")
    kept = {name: data for name, data in contents(tmp_path).items() if name != "model.json"}
    for steps in (2, 3):
        trained(steps).save(tmp_path)
    assert kept.items() <= contents(tmp_path).items() and len(contents(tmp_path)) == len(kept) + 3
    assert state(tx.load_model(tmp_path / "model.json.bak")) == state(first)


@pytest.mark.parametrize(
    ("name", "encoding", "spell"),
    [
        ("BEST.JSON", "utf-8", str),
        ("best.json", "utf-16", str),
        ("best", "utf-32-be", str),
        (
            "best.txt",
            "utf-8-sig",
            lambda text: " " * (2**20 - text.index("texelflow-") + 500) + text,
        ),
        ("best.model", "utf-16-le", lambda text: text.replace("texelflow-", "texelflow\\u002D")),
    ],
)
def test_a_save_keeps_the_shards_of_any_copy_that_loads(name, encoding, spell, tmp_path):
    (first := trained(1)).save(tmp_path)
    (tmp_path / name).write_text(spell((tmp_path / "model.json").read_text()), encoding)
    trained(2).save(tmp_path)
    assert state(tx.load_model(tmp_path / name)) == state(first)


@with_modes
def test_a_save_keeps_permissions_and_the_model_that_a_link_leads_to(tmp_path):
    (first := trained(1)).save(tmp_path / "cache" / "FIRST.JSON")
    (tmp_path / "cache" / "FIRST.JSON").chmod(0o600)
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "model.json").symlink_to(tmp_path / "cache" / "FIRST.JSON")
    (second := trained(2)).save(tmp_path / "new")
    assert [state(tx.load_model(tmp_path / x)) for x in ("cache", "new")] == [
        *map(state, (first, second))
    ]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "new").iterdir()} == {0o600}


@pytest.mark.parametrize("name", ["model.json", "other.json"])
def test_a_save_at_any_line_of_a_load_gives_one_whole_model(name, tmp_path, monkeypatch):
    old, new = trained(1), trained(2)
    watched = (files_module.__file__, saved.__file__)
    old.save(tmp_path / name)
    (tmp_path / "notes.json").write_text("{}")
    places, found, saves, gone_far = set(), [], [], threading.Event()
    # On Windows a save gets only as far as the JSON, and waits there for the load to close it.
    monkeypatch.setattr(sharing, "sleep", lambda seconds: (gone_far.set(), time.sleep(seconds)))

    def save_at_a_new_place(frame, event, argument):
        place = (frame.f_code, frame.f_lineno, frame.f_back.f_lineno)
        if frame.f_code.co_filename not in watched:
            return None
        if len(places) == len(found) and place not in places:
            places.add(place)
            gone_far.clear()
            saves.append(saver.submit(lambda: (new.save(tmp_path / name), gone_far.set())))
            assert gone_far.wait(60)
        return save_at_a_new_place

    earlier = sys.gettrace()
    with ThreadPoolExecutor(1) as saver:
        while len(places) == len(found):
            sys.settrace(save_at_a_new_place)
            try:
                loaded = tx.load_model(tmp_path)
            finally:
                sys.settrace(earlier)
            found.append(state(loaded))
            saves[-1].result()
            old.save(tmp_path / name)
    assert all(x in (state(old), state(new)) for x in found)
    assert state(old) in found[:-1] and state(new) in found


@pytest.mark.parametrize("text", ['{"learning_rate": 1}', '{"modelTopology": {"node": []}}'])
def test_other_json_is_not_overwritten(text, tmp_path):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(FileExistsError, match="not a layers model"):
        trained().save(tmp_path)
    assert contents(tmp_path) == {"model.json": text.encode()}


def test_saves_at_once_leave_one_whole_model(tmp_path):
    models = [trained(steps) for steps in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: model.save(tmp_path), models * 3))
    assert state(tx.load_model(tmp_path)) in map(state, models) and len(contents(tmp_path)) == 3


def test_processes_that_save_and_load_at_once_see_only_whole_models(tmp_path):
    code = """if True:
        import sys, texelflow as tx
        tx.set_backend("cpu")
        model = tx.Sequential([tx.Input((2,)), tx.layers.Dense(2)])
        print(flush=True), input()
        for turn in range(40):
            model.set_weights([0 * x + turn + int(sys.argv[2]) for x in model.get_weights()])
            model.save(sys.argv[1])
            kernel, bias = tx.load_model(sys.argv[1]).get_weights()
            assert (kernel == bias).all()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    savers = [
        subprocess.Popen([sys.executable, "-c", code, tmp_path, first], **pipes)
        for first in ("0", "100")
    ]
    for saver in savers:
        saver.stdout.readline()
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda saver: saver.communicate(b"\n", timeout=120), savers))
    assert said == [(b"", b"")] * 2


def test_a_save_goes_past_shards_that_are_open(tmp_path):
    (first := trained(1)).save(tmp_path)
    with contextlib.ExitStack() as stack:
        for shard in tmp_path.glob("*.bin"):
            stack.enter_context(shard.open("rb"))
        first.save(tmp_path)
        (second := trained(2)).save(tmp_path)
        assert state(tx.load_model(tmp_path)) == state(second)
    second.save(tmp_path)
    assert len(contents(tmp_path)) == 3


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_json_that_stays_open_is_named_and_kept(tmp_path):
    trained(1).save(tmp_path)
    before = contents(tmp_path)
    with (
        (tmp_path / "model.json").open("rb"),
        pytest.raises(PermissionError, match=r"has this file open.*model\.json"),
    ):
        trained(2).save(tmp_path)
    assert contents(tmp_path) == before
