"""`openprism-mcp`: four tools over stdio."""

import gc
import os
import sys

from openprism._version import __version__
from openprism.base.stdio import prepare_streams

_USAGE = "openprism-mcp is an MCP server on stdio, which a host starts. Run `openprism init` to add it to yours."


def main() -> None:
    prepare_streams()
    if sys.stdout is None:
        sys.exit(f"Error: stdout is closed. {_USAGE}")
    if sys.argv[1:]:
        known = {"--version": f"openprism-mcp {__version__}", "--help": _USAGE, "-h": _USAGE}
        print(
            known.get(sys.argv[1], f"It takes no arguments. {_USAGE}"),
            file=sys.stdout if sys.argv[1] in known else sys.stderr,
        )
        sys.exit(0 if sys.argv[1] in known else 2)
    # A host forwards a variable that is not set as an empty one, or as its own unexpanded reference to it.
    for name, value in list(os.environ.items()):
        if value in ("", f"${{env:{name}}}", f"${{{name}:-}}"):
            del os.environ[name]
    gc.disable()  # Importing makes many objects and no garbage.
    import pydantic

    # The SDK defines hundreds of models and a session uses a few. Codex waits only a second for the tool list.
    pydantic.BaseModel.model_config["defer_build"] = True
    from openprism.mcp_server.server import serve

    gc.freeze()
    gc.enable()
    serve()
