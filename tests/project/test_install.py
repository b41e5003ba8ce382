"""The built wheel and a third-party backend, installed outside the checkout."""

import json
import os
import re
import subprocess
import sys
import sysconfig

import pytest

from conftest import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs Python in an environment with both wheels, which borrows only the dependencies."""
    folder = tmp_path_factory.mktemp("installed")
    for project in (ROOT, ROOT / "examples" / "backend_float64"):
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
        subprocess.run(build, cwd=project, check=True, capture_output=True)
    target, wheels = folder / "site", list(folder.glob("*.whl"))
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        target,
    ]
    subprocess.run([*install, *wheels], check=True, capture_output=True)
    # -S leaves out the .pth file through which an editable install would supply the source.
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])

    def python(*arguments):
        command = [sys.executable, "-S", *arguments]
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    python.target = target
    return python


def test_the_wheel_holds_five_typed_packages_and_its_shaders(installed, webgl):
    typed = {file.parent.name for file in installed.target.glob("*/py.typed")}
    assert typed == {
        "texelflow",
        *(f"texelflow_{n}" for n in ("cpu", "webgl", "shaders", "conformance")),
    }
    code = (
        "import texelflow as tx; tx.set_backend('webgl'); print(tx.add(1, 2).item(), tx.__file__)"
    )
    total, location = installed("-c", code).stdout.split(maxsplit=1)
    assert total == "3" and location.startswith(str(installed.target))


def test_mypy_sees_the_signatures_in_a_users_program(installed):
    pytest.importorskip("mypy")
    lines = [
        "import texelflow as tx",
        "y: tx.Tensor = tx.jit(tx.relu)(tx.conv2d(tx.ones((1, 2, 2, 1)), [[[[1.0]]]]) @ [1] + 1)",
        "tx.sum(y, keep_dims=True)",
        "tx.matmull(y, y)",
        "count: int = tx.layers.Dense(3).count_params() + tx.argmax(y).numpy",
    ]
    run = installed("-m", "mypy", "--strict", "--config-file=", "-c", "\n".join(lines))
    assert re.findall(r"^<string>:(\d+): error", run.stdout, re.MULTILINE) == ["3", "4", "5"]


def test_a_third_party_backend_passes_with_forty_kernels(installed):
    run = installed("-m", "texelflow", "conformance", "-b", "float64", "--quick", "--json")
    assert run.returncode == 0, run.stderr
    results = json.JSONDecoder().raw_decode(run.stdout)[0]["results"]
    assert {result["status"] for result in results} == {"passed"}
    assert len({result["kernel"] for result in results if result["route"] == "native"}) <= 40
    assert len({result["kernel"] for result in results}) >= 180
