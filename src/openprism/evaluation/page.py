"""A report as one web page, which runs no script and loads nothing."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from openprism.errors import OpenPrismError, UsageError
from openprism.evaluation import report_text
from openprism.evaluation.chart import chart
from openprism.evaluation.report import FUSED, Report, TaskResult
from openprism.evaluation.scores import Scored


def check_destination(path: Path) -> None:
    """The suffix is required so that a slip on the command line cannot overwrite a task file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html takes the page's path, such as report.html, and {path} is not one.")
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):  # noqa: PTH110, PTH112
        raise UsageError(f"Cannot write {path}. Check that its folder exists and that you may write there.")


def write_page(report: Report, path: Path) -> None:
    try:
        path.write_text(page(report), encoding="utf-8", errors="replace")
    except OSError as error:
        raise OpenPrismError(f"Cannot write {path}: {error.strerror}. Run again with another --html path.") from None


def page(report: Report) -> str:
    sections = [_bullets("", report_text.findings(report))]
    if report.rows:
        sections += [_table(report), chart(report.rows)]
    sections += [
        _bullets("Read with care", [*report_text.caveats(report), *report.notes]),
        _bullets("Failures", map(report_text.failure_text, report.failures)),
    ]
    if report.rows:
        missed = [task for task in report.tasks if task.answers and not any(one.score for one in task.answers.values())]
        sections += [
            _tasks(f"Fusion beat {report.best}", report.swings(1), report),
            _tasks(f"Fusion lost to {report.best}", report.swings(-1), report),
            _tasks("Nobody was right", missed, report) if missed else "",
        ]
    return Template((files("openprism.evaluation") / "page.html").read_text("utf-8")).substitute(
        file=escape(report.file),
        scope=escape(f"{report.created[:10]} · {report_text.scope_line(report)}"),
        tone=report.verdict.split()[0],
        verdict=escape(report_text.verdict_line(report)),
        sections="\n".join(sections),
    )


def _bullets(title: str, lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return items and f"{title and f'<h2>{title}</h2>'}<ul>{items}</ul>"


def _table(report: Report) -> str:
    head = "".join(f'<th scope="col">{escape(heading)}</th>' for heading in report_text.HEADINGS)
    body = "".join(
        f'<tr class="{row.role}"><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in rest)
        + "</tr>"
        for row, (name, *rest) in zip(report.rows, report_text.table_rows(report), strict=True)
    )
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _tasks(title: str, tasks: Sequence[TaskResult], report: Report) -> str:
    body = "".join(_task(task, report) for task in tasks) or '<p class="quiet">On no task.</p>'
    return f"<h2>{escape(title)} <small>{len(tasks):,}</small></h2>{body}"


def _task(task: TaskResult, report: Report) -> str:
    names = dict.fromkeys([FUSED, *(row.name for row in report.rows if row.name in task.answers)])
    return (
        f'<details class="task"><summary><b>{escape(task.id)}</b> {escape(" ".join(task.prompt[:300].split()))}'
        f"</summary><pre>{escape(task.prompt)}</pre><p><b>{task.kind.title()}:</b> "
        f"{escape(' or '.join(task.expected))}</p>"
        + "".join(_answer(name, task.answers[name], task) for name in names)
        + _bullets("", task.notes)
        + "</details>"
    )


def _answer(name: str, answer: Scored, task: TaskResult) -> str:
    mark = f"{answer.score * 10:g} / 10" if task.kind == "rubric" else "right" if answer.score else "wrong"
    tone = {0.0: "wrong", 1.0: "right"}.get(answer.score, "partly")
    text = "\n\n".join([*answer.failures, *[answer.basis] * (task.kind == "rubric"), answer.text])
    return (
        f'<details class="answer"><summary><span class="mark {tone}">{mark if answer.text else "failed"}</span> '
        f"<b>{escape(name)}</b> {escape(answer.basis[:300])}</summary><pre>{escape(text)}</pre></details>"
    )
