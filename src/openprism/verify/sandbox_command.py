"""The command lines that put walls round a command: bubblewrap on Linux, and sandbox-exec on macOS."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from openprism.verify.project import Project
from openprism.verify.project_copy import mount_point
from openprism.verify.toolchain import SYSTEM, Toolchain, is_personal

# Not all of /etc: it can hold passwords, and root could read every one.
_ETC = (
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group hosts nsswitch.conf localtime timezone os-release "
    "services protocols mime.types fonts ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/ca-trust "
    "ca-certificates crypto-policies java* maven/m2.conf maven/logging php"
)
_MAC_SYSTEM = (
    "/usr /bin /sbin /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple "
    "/Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app /nix/store /opt/homebrew/Cellar "
    "/opt/homebrew/opt /opt/homebrew/lib /opt/homebrew/share /opt/homebrew/etc/openssl@3 "
    "/opt/homebrew/etc/ca-certificates /private/var/db/dyld /private/var/db/timezone /private/var/select "
    "/private/etc/ssl /private/etc/hosts /private/etc/passwd /private/etc/group /private/etc/services "
    "/private/etc/protocols /private/etc/localtime /private/etc/apache2/mime.types"
)
# The last rule that matches wins. No rule allows the network, loopback included, since that is the host's own here.
_MAC_PROFILE = """(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read* file-map-executable {readable})
(allow file-read* file-map-executable file-write* {scratch})
(deny file-read* {hidden})
"""


@dataclass(frozen=True, slots=True)
class View:
    """What the command may see."""

    project: Project
    tools: Toolchain
    hidden: tuple[Path, ...]
    """Secrets inside what is visible."""


@dataclass(frozen=True, slots=True)
class Scratch:
    """The only folders that the command can write."""

    root: Path
    copy: Path
    home: Path
    tmp: Path


def bubblewrap(program: str, view: View, scratch: Scratch) -> list[str]:
    """The copy is mounted at the project's own path, so editable installs and scripts' first lines lead to it."""
    project, tools = view.project, view.tools
    blank_file, blank_folder = scratch.root / "blank", scratch.root / "empty"
    blank_file.touch()
    blank_folder.mkdir()
    words: list[str | Path] = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--proc", "/proc", "--dev", "/dev", "--bind", scratch.tmp, "/dev/shm", "--bind", scratch.tmp, "/tmp"]
    for path in SYSTEM:
        words += ["--symlink", path.readlink(), path] if path.is_symlink() else ["--ro-bind-try", path, path]
    for path in (found for pattern in _ETC.split() for found in Path("/etc").glob(pattern)):
        words += ["--ro-bind-try", path, path]
    if is_personal(tools.home):
        words += ["--bind", scratch.home, tools.home]
        words += ["--symlink", tools.home, tools.home_link] if tools.home_link else []
    for path in tools.visible:
        words += ["--ro-bind-try", path, path]
    words += ["--bind", scratch.copy, project.root]
    mounts = {project.root / shared: project.root / mount_point(shared) for shared in project.shared}
    for source, target in mounts.items():
        words += ["--ro-bind-try", source, target]
    for path in filter(os.path.exists, view.hidden):
        shared = next((parent for parent in path.parents if parent in mounts), None)
        seen_at = mounts[shared] / path.relative_to(shared) if shared else path
        words += ["--ro-bind", blank_folder if path.is_dir() else blank_file, seen_at]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", project.root]
    words += ["--setenv", "HOME", tools.home if is_personal(tools.home) else "/tmp", "--setenv", "TMPDIR", "/tmp", "--"]
    return list(map(str, words))


def sandbox_exec(program: str, view: View, scratch: Scratch) -> list[str]:
    """Paths go in as parameters, so that no file name can be read as part of the profile."""
    parameters: list[str] = []

    def subpaths(paths: Iterable[str | Path]) -> str:
        start = len(parameters)
        parameters.extend(map(os.path.realpath, paths))
        return " ".join(f'(subpath (param "P{at}"))' for at in range(start, len(parameters)))

    shared = [view.project.root / name for name in view.project.shared]
    profile = _MAC_PROFILE.format(
        readable=subpaths([*_MAC_SYSTEM.split(), *view.tools.visible, *shared]),
        scratch=subpaths([scratch.root]),
        hidden=subpaths(["/usr/local/var", *view.hidden]),
    )
    return [program, "-p", profile, *(word for at, path in enumerate(parameters) for word in ("-D", f"P{at}={path}"))]
