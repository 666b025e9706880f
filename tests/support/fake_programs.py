"""Stand-ins for `claude` and `opencode` that misbehave in ways the real ones cannot be made to."""

import json
import sys

_CLAUDE = """
import json, os, subprocess, sys, time
with open({log!r}, "a") as log:
    log.write(json.dumps({{"argv": sys.argv[1:], "env": dict(os.environ), "pid": os.getpid()}}) + "\\n")
if sys.argv[1] == "auth":
    print(json.dumps({{"loggedIn": {logged_in}}}))
    sys.exit(not {logged_in})
sys.stdin.readline()
{body}
"""


def install(folder, name, source):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!{sys.executable} -IS\n{source}")
    (folder / name).chmod(0o755)


def printing(*lines):
    return "\n".join(f"print({line if isinstance(line, str) else json.dumps(line)!r}, flush=True)" for line in lines)


def fake_claude(world, body, *, logged_in=True, folder=None):
    """`body` is the Python that answers a prompt. Gives a function that lists the calls so far."""
    log = world.user_home / "claude.log"
    log.touch()
    install(folder or world.bin, "claude", _CLAUDE.format(log=str(log), logged_in=logged_in, body=body))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
