"""The `codex` field: an answer's fenced code as files, apart from its prose."""

import re
from collections import Counter

from markdown_it import MarkdownIt

from openprism.core.results import Run
from openprism.gateway.json_body import Json

_EXTENSIONS = {
    "": "txt",
    "bash": "sh",
    "c#": "cs",
    "c++": "cpp",
    "csharp": "cs",
    "golang": "go",
    "javascript": "js",
    "kotlin": "kt",
    "markdown": "md",
    "python": "py",
    "ruby": "rb",
    "rust": "rs",
    "shell": "sh",
    "text": "txt",
    "typescript": "ts",
}
_TEST = re.compile(r"^\s*(?:(?:async )?def test_|func Test|#\[test\]|@Test\b|(?:describe|it|test)\()", re.MULTILINE)


def codex_of(run: Run) -> Json:
    prose = re.split(r"\r\n?|\n", run.answer)
    files, tests = [], []
    taken: Counter[str] = Counter()
    for token in MarkdownIt().disable("inline").parse(run.answer):
        if token.type != "fence" or not token.map:
            continue
        start, end = token.map
        prose[start:end] = [""] * (end - start)
        # Only these characters, because clients write `path` to disk.
        language = re.split(r"[^a-z0-9+#]", token.info.strip().lower())[0]
        suffix = "_test" if _TEST.search(token.content) else ""
        ending = f"{suffix}.{_EXTENSIONS.get(language, language)}"
        taken[ending] += 1
        path = f"main{taken[ending] if taken[ending] > 1 else ''}{ending}"
        files.append({"path": path, "content": token.content, "language": language})
        if suffix:
            tests.append(token.content)
    return {
        "language": next((file["language"] for file in files if file["language"]), ""),
        "files": files,
        "explanation": re.sub(r"\n{3,}", "\n\n", "\n".join(prose)).strip(),
        **({"tests": "\n".join(tests)} if tests else {}),
        "analysis": {"panel_count": sum(reply.ok for reply in run.panel)},
    }
