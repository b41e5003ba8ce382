"""The one writer of files."""

import errno
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import texelflow as tx
from conftest import ROOT, link, with_modes
from texelflow._cli.main import main
from texelflow.extend import write_file

with_special_files = pytest.mark.skipif(os.name != "posix", reason="needs mkfifo and /dev")


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize(
    "command",
    [
        "run model -b cpu --output out.npz",
        "run model -b cpu --output out.npy",
        "compare model -b cpu -b webgl --html out.html",
        "conformance -b cpu -k Neg --check values --in-process --junit out.xml",
    ],
)
def test_a_full_disk_leaves_a_commands_earlier_file(command, webgl, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tx.Sequential([tx.Input((2,)), tx.layers.Dense(2)]).save("model")
    (file := tmp_path / command.split()[-1]).write_text("earlier")
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert main(command.split()) == 2
    assert f"No space left on device: '{file.name}'" in capsys.readouterr().err
    assert file.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


@with_modes
def test_links_lead_on_and_permissions_stay(tmp_path):
    file, link = tmp_path / ("x" * 255), tmp_path / "link"
    link.symlink_to(file.name)
    write_file(link, b"first")
    (tmp_path / "plain").touch()
    assert file.stat().st_mode == (tmp_path / "plain").stat().st_mode
    file.chmod(0o640)
    write_file(link, b"second")
    assert link.is_symlink() and file.read_bytes() == b"second"
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_loop_of_links_and_a_folder_are_refused(tmp_path):
    link(loop := tmp_path / "loop", "loop")
    for path in (loop, tmp_path, tmp_path / "no" / "folder"):
        with pytest.raises(OSError, match=re.escape(repr(str(path)))):
            write_file(path, b"")
    assert list(tmp_path.iterdir()) == [loop] and loop.is_symlink()


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(tmp_path, monkeypatch):
    (file := tmp_path / "mounted").write_text("earlier")
    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))
    write_file(file, b"new")
    assert file.read_bytes() == b"new" and list(tmp_path.iterdir()) == [file]


def test_a_file_that_a_reader_keeps_open_is_written(tmp_path):
    (file := tmp_path / "report").write_text("earlier")
    with file.open("rb"):
        write_file(file, b"new\n")
    assert file.read_bytes() == b"new\n" and list(tmp_path.iterdir()) == [file]


@with_special_files
def test_a_report_goes_through_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        command = ["conformance", "-b", "cpu", "-k", "Neg", "--in-process", "--junit", str(pipe)]
        assert main(command) == 0
    assert read.result().startswith("<testsuites") and pipe.is_fifo()


@with_special_files
def test_redirected_stdout_gets_the_data_in_its_turn(tmp_path):
    code = "import texelflow.extend as x; print(1); x.write_file('/dev/stdout', b'2'); print(3)"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "1\n23\n"


def test_no_other_module_writes_a_file():
    writes = re.compile(r"""\.write_(text|bytes)\(|\.tofile\(|(?<!archive\.)open\(.*"[wx]b?"[,)]""")
    sources = ROOT.glob("*/texelflow*/**/*.py")
    assert [p.name for p in sources if writes.search(p.read_text("utf-8"))] == ["writing.py"]
