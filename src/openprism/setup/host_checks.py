"""What the doctor says about the hosts that have our entry."""

from collections.abc import Iterator

from openprism.config.config import Config
from openprism.core.finding import Finding
from openprism.errors import ConfigError
from openprism.setup.changes import shapes_in
from openprism.setup.editable import Editable, lookup
from openprism.setup.entries import faults
from openprism.setup.host_file import HostFile
from openprism.setup.hosts import NAME, TABLE, Host


def host_findings(config: Config) -> list[Finding]:
    """Never a failure: OpenPrism itself works whatever a host's file holds."""
    findings: list[Finding] = []
    for host in TABLE:
        for path in host.paths(config.real_env):
            try:
                file = HostFile.read(path)
                if NAME.encode() in (file.raw or b"").replace(b"\0", b""):
                    findings += file_findings(host, file, file.parse(), config)
            except ConfigError as error:
                findings.append(Finding(host.title, "warn", str(error)))
    return findings


def file_findings(host: Host, file: HostFile, text: Editable, config: Config) -> Iterator[Finding]:
    for shape in shapes_in(host, text):
        entry = lookup(text.data, shape.keys)
        if not isinstance(entry, dict):
            entry = {}
        found = [(f"The entry in {file.path}: {fault}.", fix) for fault, fix in faults(host, shape, entry, config)]
        rejected = sorted(text.extras.intersection(host.rejects))
        found += [(f"{file.path} has {one}, which {host.title} does not accept.", "Take them out.") for one in rejected]
        yield from (Finding(host.title, "warn", *fault) for fault in found)
        if not found:
            yield Finding(host.title, "ok", f"Set up in {file.path}")
