"""An MCP server made with the official SDK: over stdio, or over HTTP on the listening socket that it is handed."""

import asyncio
import json
import os
import socket
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("knowledge")


@server.tool()
def search_knowledge(query: str, max_tokens: int) -> str:
    return json.dumps({"query": query, "max_tokens": max_tokens, "pid": os.getpid(), "env": dict(os.environ)})


@server.tool()
def lookup(question: str) -> str:
    return f"The handbook on {question}: " + "lorem " * 5000


@server.tool()
def broken(query: str) -> str:
    from mcp.server.mcpserver.exceptions import ToolError

    raise ToolError("INDEX-CORRUPT")


@server.tool()
async def never(query: str) -> str:
    await asyncio.sleep(3600)
    return ""


if __name__ == "__main__":
    print("STDERR-NOISE", file=sys.stderr)
    if sys.argv[1:]:
        import uvicorn

        listening = socket.socket(fileno=int(sys.argv[1]))
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
    else:
        print("a banner that is not JSON", flush=True)
        server.run()
