#!/bin/sh
# Removes this checkout's .venv and build output. Settings and history stay.
set -eu

root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
if [ $# -ne 0 ] || ! grep -qs '^name = "openprism-fusion"' "$root/pyproject.toml"; then
    echo "Error: uninstall.sh takes no arguments, and works only inside OpenPrism's checkout. Nothing was removed." >&2
    exit 1
fi
cd "$root"

# The venv may be missing or broken already.
.venv/bin/python -m openprism.setup.checkout leaving 2>/dev/null || true
rm -rf .venv build dist ./*.egg-info src/*.egg-info
find src -name __pycache__ -type d -prune -exec rm -rf {} +
echo "Removed .venv and the build output. Your .env, providers.json and history are kept."
