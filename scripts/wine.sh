#!/usr/bin/env bash
# Runs this checkout on Python for Windows, under Wine.
#
#   scripts/wine.sh                      conformance on cpu and webgl, then the tests
#   scripts/wine.sh -m pytest -n0 FILE   any other arguments go to python.exe
#
# It needs micromamba, pip, and Debian's wine, wine64, xvfb, xauth and libgl1. The first run installs
# Python into $TEXELFLOW_WINE; delete that folder to start afresh.
set -euo pipefail
cd "$(dirname "$0")/.."
home=${TEXELFLOW_WINE:-${XDG_CACHE_HOME:-$HOME/.cache}/texelflow-wine}

for tool in wine xvfb-run micromamba python3; do
  command -v "$tool" >/dev/null || { echo "$0 needs $tool; see its first lines" >&2; exit 2; }
done

# Microsoft's C library comes with Python. Wine's own lacks functions that numpy calls.
export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d'
export WINEPREFIX=$home/prefix WINEDEBUG=${WINEDEBUG:--all}
export PYTHONPYCACHEPREFIX=Z:$home/bytecode LC_ALL=C.UTF-8
unset PYTHONPATH

windows_python() {
  # Python under Wine needs pipes for its streams. Wine must end before its display does.
  # shellcheck disable=SC2016
  true | xvfb-run --auto-servernum \
    bash -c 'wine "$@"; status=$?; wineserver --wait; exit $status' - "$home/py/python.exe" "$@" 2>&1 | cat
}

if [ ! -f "$home/installed" ]; then
  micromamba create -qy -p "$home/py" --platform win-64 -c conda-forge python=3.11 pip
  # pip would leave out colorama, which only Windows needs.
  python3 -m pip install -q --upgrade --no-compile --target "$home/py/Lib/site-packages" \
    --platform win_amd64 --python-version 3.11 --only-binary :all: \
    numpy moderngl glcontext rich pillow matplotlib scikit-learn \
    pytest pytest-xdist hypothesis cloudpickle ml_dtypes websockets colorama hatchling editables pip
fi
if [ "$(cat "$home/installed" 2>/dev/null)" != "$PWD" ] || [ pyproject.toml -nt "$home/installed" ]; then
  windows_python -m pip install -q --no-index --no-deps --no-build-isolation --no-warn-script-location -e .
  echo "$PWD" >"$home/installed"
fi

if [ $# -gt 0 ]; then
  windows_python "$@"
  exit
fi
status=0
for backend in cpu webgl; do
  windows_python -m texelflow conformance --backend "$backend" --save-to "Z:$home/failures" || status=1
done
# Dask's scheduler never starts under Wine: it waits for two clocks to agree. There is no browser.
windows_python -m pytest -n0 --ignore tests/project/test_dask_example.py --ignore tests/web || status=1
exit "$status"
