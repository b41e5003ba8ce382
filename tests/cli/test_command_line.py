"""What every subcommand promises: help, JSON, clean pipes, exit statuses and no tracebacks."""

import json
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest

import texelflow as tx
from conftest import started
from graph_builder import GraphBuilder
from texelflow._cli.main import _parser, main

#: A quick, successful use of each. The model and its nodes have names outside ASCII.
QUICK = {
    "backends": [],
    "bench": ["-b", "cpu", "-k", "tiny-op", "--seconds", "0"],
    "compare": ["model", "-b", "webgl", "--input", "x.npy"],
    "conformance": ["-b", "cpu", "-k", "Neg", "--in-process"],
    "inspect": ["model"],
    "run": ["model", "-b", "cpu"],
}
#: These write files or take minutes, and have tests of their own.
EVERY = sorted([*QUICK, "export", "report", "tune"])
each_command = pytest.mark.parametrize("command", QUICK)
on_posix = pytest.mark.skipif(os.name != "posix", reason="sends SIGINT to one process")


@pytest.fixture(autouse=True)
def _beside_a_model(tmp_path, monkeypatch):
    started("webgl")
    monkeypatch.chdir(tmp_path)
    graph = GraphBuilder()
    graph.save(tmp_path / "model", [graph.op("Neg", graph.input("入力", [2]), name="größe→")])
    np.save("x.npy", [1.0, 2.0])


def start(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "texelflow", *arguments]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=stdout, stderr=subprocess.PIPE
    )


def status_of(*arguments):
    try:
        return main(arguments)
    except SystemExit as ended:  # As argparse ends.
        return ended.code


def test_version_and_the_list_of_commands(capsys):
    assert status_of("--version") == 0
    assert capsys.readouterr().out == f"texelflow {tx.__version__}\n"
    assert status_of("nothing") == 2
    listed = capsys.readouterr().err.partition("choose from ")[2]
    assert listed.replace("'", "").rstrip(")\n").split(", ") == EVERY


@pytest.mark.parametrize("command", EVERY)
def test_help_has_examples_that_parse(command, capsys):
    assert status_of(command, "--help") == 0
    lines = capsys.readouterr().out.partition("\nexample")[2].splitlines()[1:]
    assert lines
    for program, *arguments in map(shlex.split, lines):
        assert (program, arguments[0]) == ("texelflow", command)
        _parser().parse_args(arguments)


@each_command
def test_json_stands_alone_on_stdout(command, capfd):
    assert main([command, *QUICK[command], "--json"]) == 0
    printed = capfd.readouterr()
    assert isinstance(json.loads(printed.out, parse_constant=pytest.fail), dict)
    assert printed.out.isascii() and not {"\x1b", "\r"} & set(printed.err)


@each_command
def test_a_pipe_gets_plain_text_in_its_own_encoding(command):
    process = start(command, *QUICK[command], PYTHONIOENCODING="ascii", TERM="xterm-256color")
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    assert out and not {*b"\x1b\r"} & {*(out + err).replace(b"\r\n", b"")}
    assert (rb"gr\xf6\xdfe\u2192" in out) == ("model" in QUICK[command])


@pytest.mark.parametrize("command", ["conformance", "inspect"])
@pytest.mark.parametrize("code_page", ["cp437", "cp1252", "cp932"])
def test_a_file_gets_text_in_a_legacy_code_page(command, code_page, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        process = start(command, *QUICK[command], stdout=log, PYTHONIOENCODING=code_page)
    assert (process.communicate(timeout=120), process.returncode) == ((None, b""), 0)
    name = "größe→" if command == "inspect" else "cpu"
    assert name.encode(code_page, "backslashreplace") in (tmp_path / "log").read_bytes()


@pytest.mark.parametrize("command", [*QUICK, "--help"])
def test_a_reader_that_leaves_causes_no_error_and_loses_no_file(command, tmp_path):
    saving = {"run": ["--output", "kept.npz"], "compare": ["--html", "kept.html"]}.get(command, [])
    reader, writer = os.pipe()
    os.close(reader)
    # Unbuffered, the first print fails. Buffered, only the last flush does.
    unbuffered = "1" if saving else ""
    arguments = [command, *QUICK.get(command, []), *saving]
    process = start(*arguments, stdout=writer, PYTHONUNBUFFERED=unbuffered)
    os.close(writer)
    _, err = process.communicate(timeout=120)
    assert process.returncode == 141 and b"Error" not in err
    assert not saving or (tmp_path / saving[1]).stat().st_size


@on_posix
def test_ctrl_c_ends_a_run_quietly(tmp_path):
    script = "import texelflow as tx\ndef forever():\n    print('begun', flush=True)\n"
    (tmp_path / "mine.py").write_text(script + "    while True: tx.exp([1.0, 2.0])\n")
    # A shell's background job ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start("compare", "mine.py:forever", "-b", "webgl")
    signal.signal(signal.SIGINT, before)
    try:
        assert process.stderr.readline() == b"begun\n"
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 130)
    finally:
        process.kill()


@each_command
def test_ctrl_c_is_never_taken_for_a_result(command, monkeypatch, capsys):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    for method in ("run", "describe", "compile"):
        monkeypatch.setattr(type(started("cpu")), method, interrupted)
    monkeypatch.setattr(tx.GraphModel, "summary", interrupted)
    assert main([command, *QUICK[command]]) == 130
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("backends --js", "unrecognized arguments: --js"),
        ("bench -k nothing", "-k matches none"),
        ("bench -b cuda", "unknown backend 'cuda'"),
        ("bench --seconds inf", "--seconds: must be finite"),
        ("compare model -b cpu", "needs two backends"),
        ("compare model --tolerance inf", "finite number of at least 0"),
        ("compare model --html gone/page.html", "there is no folder 'gone'"),
        ("compare gone.py:f", "gone.py: FileNotFoundError"),
        ("compare gone.py", "as in gone.py:FUNCTION"),
        ("conformance -b cuda -k Neg", "unknown backend 'cuda'"),
        ("conformance -k Nothing", "Nothing"),
        ("conformance --cases x.npy", "not a case file"),
        ("inspect gone", "there is no model at gone"),
        ("inspect x.npy", "is not JSON"),
        ("run model -b cuda", "unknown backend 'cuda'"),
        ("run model --seed -1", "--seed: must be 0 or more"),
        ("run model --image-size 0 4", "--image-size: must be 1 or more"),
        ("run model --image-range 0 nan", "--image-range: must be finite"),
        ("run model --output model", "'model' is a folder"),
        ("run model --output y.txt", "must end in .npz or .npy"),
        ("run model --node gone", "no output or node is named 'gone'"),
        ("run model --input model", "model"),
    ],
)
def test_a_mistake_gives_a_message_and_status_2(line, message, capsys):
    assert status_of(*line.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and message in printed.err


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(tmp_path, capsys):
    (tmp_path / "model" / "weights.bin").write_bytes(b"spare")
    assert main(["inspect", "model"]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("texelflow: warning: the shards ['weights.bin'] hold 5 bytes more")
