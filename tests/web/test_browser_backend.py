"""The `browser` backend, in real Chromium."""

import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import texelflow as tx
from conftest import started
from pages import chromium, installed_browser, page, pretending  # noqa: F401
from texelflow._cli.main import main
from texelflow.extend import Elementwise, apply
from texelflow_conformance import cases, run_case
from texelflow_webgl._running import programs
from texelflow_webgl._web.link import Link

START = "import sys, texelflow as tx; tx.set_backend('browser')\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def browser():
    with tx.backend(started("browser").name):
        yield started("browser")


@contextlib.contextmanager
def program(*arguments, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | environment, text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def address_printed_by(process):
    return re.search(r"http://\S+", process.stderr.readline())[0]


@pytest.mark.parametrize("kernel", ["BatchMatMul", "TopK", "FloorDiv", "Complex"])
def test_kernels_conform(browser, kernel):
    assert [
        r for case in cases([kernel], quick=True) if not (r := run_case(case, "browser")).ok
    ] == []


def test_a_model_call_is_one_round_trip(browser):
    x = tx.Input((9, 9, 3))
    features = tx.layers.Conv2D(5, 3)(x)
    model = tx.Model(x, [features, tx.layers.Dense(2)(tx.layers.Flatten()(features))])
    images = np.random.rand(2, 9, 9, 3)
    model.predict(images)
    before = browser.counters()["round trips"]
    got = model.predict(images)
    assert browser.counters()["round trips"] == before + 1
    with tx.backend("cpu"):
        for name, want in model.predict(images).items():
            assert_allclose(got[name], want, atol=1e-5)


def test_a_texture_that_was_just_sampled_and_then_overwritten_is_read_anew(browser):
    x = tx.ones((256, 256))
    for value in range(20):
        slow = (x + 1) @ x  # The sum's texture is free again, and the next result takes it.
        filled, _ = tx.full(x.shape, float(value)), tx.zeros(3)
        assert (filled.numpy() == value).all() and slow.numpy()[0, 0] == 512


class NotGlsl(Elementwise):
    glsl = "vec4 broken(vec4 x) { return x.q; }"


def test_a_rejected_shader_spoils_only_what_follows_from_it(browser):
    spoiled, fine = apply(NotGlsl(), [1.0]) + 1, tx.exp([0.0])
    with pytest.raises(RuntimeError, match="rejected a shader"):
        spoiled.numpy()
    assert fine.item() == 1


def test_a_plan_may_need_more_programs_than_are_kept(browser, monkeypatch):
    monkeypatch.setattr(programs, "MAX_PROGRAM_BYTES", 1)
    function = tx.jit(lambda x: tx.max(tx.cumsum(x @ x), 0))
    for _ in range(2):
        assert (
            function(tx.ones((3, 3))).numpy().max() == tx.cumsum(tx.ones((3, 3)) * 3).numpy().max()
        )
    tx.clear_caches()
    assert tx.memory()["browser"]["programs"] == 0


def test_it_starts_only_when_named(tmp_path):
    code = (
        "import texelflow as tx; from texelflow._cli.main import main; main(['backends']); "
        "main(['conformance', '--quick', '-k', 'Neg', '--check', 'error']); tx.compare(tx.exp, 1.0); "
        "assert 'browser' in tx.list_backends() and 'browser' not in tx.memory(); "
        "tx.extend.register_backend('browser', type(tx.extend.load_backend('cpu'))); tx.set_backend('browser')"
    )
    with program("-c", code, TEXELFLOW_BROWSER="none-such") as process:
        printed, errors = process.communicate()
    assert process.returncode == 0 and "none-such" not in errors, errors
    assert re.search(r"browser +untried", printed)


@pytest.mark.parametrize(
    ("before", "environment", "message"),
    [
        ("import sys; sys.modules['websockets'] = None\n", {}, r"texelflow\[browser\]"),
        ("", {"TEXELFLOW_BROWSER": "none-such"}, "no program"),
        ("", {"TEXELFLOW_BROWSER": sys.executable}, "ended and opened no page"),
        ("", {"TEXELFLOW_BROWSER_ADDRESS": "localhost:http"}, "must be HOST"),
    ],
)
def test_a_failure_to_start_gives_its_cause(before, environment, message):
    with program("-c", before + START, **environment) as process:
        assert re.search(
            f"BackendError: backend 'browser' cannot start: .*{message}", process.communicate()[1]
        )


def processes_naming(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [int(file.parent.name)] * (os.fsencode(folder) in file.read_bytes())
    return found


@on_linux
@pytest.mark.parametrize("ending", ["exit", "killed python", "killed browser"])
def test_no_process_or_profile_is_left(ending, tmp_path_factory):
    installed_browser()
    folder = tmp_path_factory.mktemp("t")
    code = START + "y = tx.exp(0.0); print(y.item(), flush=True); input(); print((y + 1).item())"
    with program("-c", code, TMPDIR=str(folder)) as process:
        assert process.stdout.readline() == "1.0\n" and processes_naming(folder)
        for pid in {"killed python": [process.pid], "killed browser": processes_naming(folder)}.get(
            ending, []
        ):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        printed, errors = process.communicate("\n", 60)
    assert printed == "2.0\n" * (ending == "exit")
    assert ("page was closed, has crashed" in errors) == (ending == "killed browser")
    deadline = time.monotonic() + 30
    while (left := [*processes_naming(folder), *folder.iterdir()]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert left == []


def test_the_server_wants_the_token_and_its_own_origin():
    with contextlib.closing(Link("127.0.0.1", 0)) as link:
        origin, token = link.url.removesuffix("/").rsplit("/", 1)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(link.url + "runtime.js") as response:
            assert response.headers["Content-Type"].startswith("text/javascript")
        for path in ("", "runtime.js", f"{token[:-1]}/", f"{token}/../link.py"):
            with pytest.raises(urllib.error.HTTPError) as refused:
                opener.open(f"{origin}/{path}")
            refused.value.close()
        sockets = origin.replace("http", "ws")
        for path, claimed in ((token, None), (token, "http://other.invalid"), ("guess", origin)):
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"{sockets}/{path}/socket", origin=claimed, proxy=None).close()
        with connect(f"{sockets}/{token}/socket", origin=origin, proxy=None) as socket:
            socket.send('{"renderer": "a\\u001b[2J"}')
            assert "\x1b" not in link.greeting(10)["renderer"]


def test_pings_leave_the_programs_random_numbers_alone(monkeypatch):
    before, ping, pinged = random.getstate(), ServerConnection.ping, threading.Event()

    async def noted(*arguments):
        answer = await ping(*arguments)
        pinged.set()
        return answer

    monkeypatch.setattr(ServerConnection, "ping", noted)
    monkeypatch.setattr("texelflow_webgl._web.link._PING_SECONDS", 0.01)
    with contextlib.closing(Link("127.0.0.1", 0)) as link:
        origin, address = link.url.rsplit("/", 2)[0], f"ws{link.url.removeprefix('http')}socket"
        with connect(address, origin=origin, proxy=None, ping_interval=None) as socket:
            socket.send("{}")
            assert pinged.wait(30)
    assert random.getstate() == before


def test_any_browser_can_serve_and_shows_the_progress(page):
    page.add_init_script(pretending("Phone GPU", minimum=True))
    command = ("-m", "texelflow", "conformance", "-b", "browser", "--quick", "-k", "Conv2D,Abs")
    with program(*command, TEXELFLOW_BROWSER="wait") as process:
        page.goto(address := address_printed_by(process))
        verdict = process.communicate(timeout=120)[0].splitlines()[-1]
    assert address.startswith("http://127.0.0.1:") and verdict.endswith(" passed, 0 failed")
    expect(page.locator("#progress")).to_contain_text(verdict)
    assert page.inner_text("#gpu") == "Phone GPU" and page.evaluate("mostTargets") == 4


def test_a_second_page_is_turned_away_and_a_closed_tab_is_an_error(chromium, page):
    code = START + "print(tx.exp(0.0).item(), flush=True); input(); tx.exp(1.0).item()"
    with program("-c", code, TEXELFLOW_BROWSER="wait") as process:
        first = chromium.new_page()
        first.goto(address := address_printed_by(process))
        assert process.stdout.readline() == "1.0\n"
        page.goto(address)
        expect(page.locator("#status")).to_contain_text("Another page serves")
        first.close()
        assert "BackendError: the browser's page was closed" in process.communicate("\n", 60)[1]


def test_a_lost_context_ends_conformance_with_one_failure(page):
    page.add_init_script("""
        const draw = WebGL2RenderingContext.prototype.drawArrays;
        let count = 0;
        WebGL2RenderingContext.prototype.drawArrays = function (...values) {
            if (++count === 5) this.getExtension("WEBGL_lose_context").loseContext();
            draw.apply(this, values);
        }""")
    with program(
        "-m", "texelflow", "conformance", "-b", "browser", "-k", "Abs", TEXELFLOW_BROWSER="wait"
    ) as process:
        page.goto(address_printed_by(process))
        printed = process.communicate(timeout=60)[0]
    assert printed.endswith(" passed, 1 failed\n") and "lost its WebGL context" in printed


def test_compare_and_the_list_of_backends_work_on_it(browser, capsys):
    tx.compare(
        lambda x: tx.softmax(x @ x), np.random.rand(5, 5), backends=["cpu", "browser"]
    ).assert_ok()
    assert main(["backends", "-b", "browser"]) == 0
    assert re.search(r"browser .*yes +device: ", capsys.readouterr().out)
