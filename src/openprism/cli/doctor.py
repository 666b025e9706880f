"""`openprism doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from openprism.cli.output import show, show_json
from openprism.errors import ConfigError

_LABELS = {"ok": "ok  ", "warn": "WARN", "fail": "FAIL"}


def doctor(
    live: Annotated[bool, typer.Option("--live", help="Also send each seat a tiny prompt, which is paid.")] = False,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="In place of the home's config.yaml.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check settings, providers, seats, hosts and the sandbox. Exits 1 on a failure."""
    from openprism.cli.event_loop import run_async
    from openprism.core.finding import failure
    from openprism.setup.doctor import examine

    try:
        findings = run_async(lambda prism: examine(prism, live=live), warn=False, config_file=config)
    except ConfigError as error:
        findings = [failure("configuration", error)]
    failed = sum(finding.status == "fail" for finding in findings)
    if as_json:
        show_json({"ok": not failed, "checks": [finding._asdict() for finding in findings]})
    else:
        for finding in findings:
            show(f"{_LABELS[finding.status]} {finding.check}: {finding.detail}")
            if finding.fix and finding.fix != finding.detail:
                show("     Fix: " + finding.fix.strip().replace("\n  ", "\n          "))
        show(_summary(failed, live=live))
    if failed:
        raise typer.Exit(1)


def _summary(failed: int, *, live: bool) -> str:
    if failed:
        return f"{failed} failed."
    if live:
        return "All checks passed."
    return "All checks passed. No model was called; --live tries each seat."
