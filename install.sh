#!/bin/sh
# Installs this checkout, as editable, into its own .venv. Set PYTHON to choose the interpreter.
set -eu

fail() {
    printf 'Error: %s\n' "$1" >&2
    exit 1
}

recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1
}

[ $# -eq 0 ] || fail "install.sh takes no arguments. It installs its checkout into .venv; PYTHON chooses the interpreter."
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
grep -qs '^name = "openprism-fusion"' "$root/pyproject.toml" ||
    fail "install.sh installs the checkout that it is in. Clone OpenPrism, and run it from there."
venv=$root/.venv

if [ -n "${PYTHON:-}" ]; then
    recent "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.11 or later. Name another, or unset it."
fi
if recent "$venv/bin/python"; then
    echo "Keeping the .venv that is there, and its Python. To start afresh, run uninstall.sh first."
else
    python=
    for name in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python; do
        if recent "$name"; then
            python=$name
            break
        fi
    done
    if command -v uv >/dev/null; then
        uv venv --quiet --clear --python "${python:->=3.11}" "$venv" || fail "uv could not make $venv. Its message is above."
    else
        [ -n "$python" ] || fail "OpenPrism needs Python 3.11 or later. Install it, or uv, and run this again."
        "$python" -m venv --clear --without-pip "$venv" || fail "Python could not make $venv. Its message is above."
    fi
fi

printf 'Installing into %s\n' "$venv"
cd "$root"
if command -v uv >/dev/null; then
    set -- uv pip install --python "$venv/bin/python"
else
    "$venv/bin/python" -m ensurepip >/dev/null ||
        fail "This Python has no pip. Install uv, or on Debian and Ubuntu python3-venv, and run this again."
    set -- "$venv/bin/python" -m pip install --disable-pip-version-check
fi
"$@" --quiet --editable . || fail "The packages could not be installed. Mend what is reported above, and run this again."
"$venv/bin/python" -m openprism.setup.checkout installed
