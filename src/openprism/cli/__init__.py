"""The `openprism` command."""

import gc
import sys

from openprism.base.stdio import guard_stdout, prepare_streams


def main() -> None:
    # Importing makes many objects and no garbage. `run_async` turns collection back on.
    gc.disable()
    # httpx would import its own command line, and with it rich and pygments, for a tenth of a quick run's time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    prepare_streams()
    guard_stdout()
    try:
        from openprism.cli.app import dispatch

        dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Spares the exit a last collection.
