"""The steps that the sh and PowerShell installers share: `python -m openprism.setup.checkout installed|leaving`."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from openprism.config import paths
from openprism.errors import ConfigError
from openprism.setup.changes import shapes_in
from openprism.setup.editable import lookup
from openprism.setup.entries import command_of
from openprism.setup.host_file import HostFile
from openprism.setup.hosts import TABLE


def installed(checkout: Path) -> None:
    """Seed `.env`, and give the next step."""
    env_file, home = checkout / ".env", paths.home({})
    if os.path.lexists(env_file):
        print(f"Kept your {env_file}.")
    elif home != checkout and home.is_dir() and any(home.iterdir()):
        print(f"Kept your settings in {home}. A .env in this checkout would hide them, so none was made.")
    else:
        HostFile(env_file, None).replace(paths.read_text(checkout / ".env.example"))
        print(f"Created {env_file}.")
    script = str(Path(sys.executable).with_name("openprism"))
    command = shlex.quote(script)
    if sys.platform == "win32":
        command = "& '{}'".format(script.replace("'", "''"))
    print(
        "\nOpenPrism is installed. Next:\n"
        f"  1. Put a key in {paths.home(os.environ) / '.env'}, or sign in with `opencode auth login`.\n"
        f"  2. Check the set-up:            {command} doctor\n"
        f"  3. Add it to your coding agent: {command} init"
    )


def leaving(checkout: Path) -> None:
    """Name the hosts that will be left launching nothing."""
    for host in TABLE:
        for path in host.paths(os.environ):
            with suppress(ConfigError):
                text = HostFile.read(path).parse()
                entries = [lookup(text.data, shape.keys) for shape in shapes_in(host, text)]
                words = [word for entry in entries if isinstance(entry, dict) for word in command_of(entry)]
                if any(Path(os.path.realpath(word)).is_relative_to(checkout / ".venv") for word in words):
                    print(f'{host.title} still launches this copy. Take the "openprism" entry out of {path}.')


if __name__ == "__main__":
    try:
        {"installed": installed, "leaving": leaving}[sys.argv[1]](paths.source_checkout() or Path.cwd())
    except ConfigError as error:
        sys.exit(f"Error: {error}")
