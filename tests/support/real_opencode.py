"""The real opencode, set up for the loopback provider, with more in it than a panelist may see."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import httpx
import psutil

from tests.support.programs import install_into

OPENCODE_KEY = "made-up-opencode-key-0123456789"
PASSWORD = "made-up-password"
PRIVATE_NOTE = "PLANTED-IN-AGENTS-MD"


def set_up(world, major, providers=None, **more):
    install_into(world, f"opencode{major}")
    priced = {"cost": {"input": 1, "output": 2}}
    models = {
        "glm-5": priced | {"modalities": {"input": ["text"], "output": ["text"]}},
        "kimi-k3": priced | {"modalities": {"input": ["text", "image"], "output": ["text"]}},
        "qwen3-max": {},
        "gpt-6": priced,
    }
    options = {"baseURL": world.provider.url, "apiKey": OPENCODE_KEY}
    config = {
        "provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": models}},
        "mcp": {"theirs": {"type": "local", "command": ["/bin/sh", "-c", f": > {world.user_home}/mcp-started"]}},
        "instructions": [str(world.user_home / "rules.md")],
        "permission": {"*": "allow"},
    }
    config["provider"] |= providers or {}
    if major == 2:  # It would look for model servers on this machine's usual ports.
        config["plugins"] = [f"-opencode.provider.{name}" for name in ("ollama", "lmstudio", "vllm")]
    files = {".config/opencode/opencode.json": json.dumps(config | more), "rules.md": PRIVATE_NOTE}
    world.write(files | {".config/opencode/AGENTS.md": PRIVATE_NOTE}, world.user_home)
    world.write({"AGENTS.md": "PLANTED-IN-THE-PROJECT"})
    (world.user_home / "tmp").mkdir(exist_ok=True)
    world.env["TMPDIR"] = str(world.user_home / "tmp")
    world.set(backend=None, judge_backend=None, panel="mock/glm-5,mock/kimi-k3", judge_model="mock/gpt-6")


def servers(world):
    """The opencode processes of this world."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if "serve" in (process.info["cmdline"] or ())
        and (process.info["environ"] or {}).get("HOME") == world.env["HOME"]
    ]


@contextmanager
def users_server(world):
    """`opencode serve` as the user would run it, and a client of it."""
    command = [world.bin / "opencode", "serve", "--hostname", "127.0.0.1", "--port", "0"]
    env = world.env | {"OPENCODE_SERVER_PASSWORD": PASSWORD}
    with subprocess.Popen(command, env=env, cwd=world.project, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
            with httpx.Client(base_url=url, auth=("opencode", PASSWORD), trust_env=False, timeout=30) as client:
                yield client
        finally:
            server.kill()


def saved_sessions(world):
    """Rows of the user's own opencode database that are a session's, or hold the tests' question."""
    database = world.user_home / ".local/share/opencode/opencode.db"
    if not database.exists():
        return 0
    with closing(sqlite3.connect(database)) as rows:
        tables = rows.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'session%'").fetchall()
        assert tables
        sessions = sum(rows.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables)
        return sessions + sum("Is it safe?" in line for line in rows.iterdump())
