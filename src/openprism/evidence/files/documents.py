"""PDFs and notebooks, as the text that is worth a model's tokens."""

import json
import re
from collections.abc import Iterator
from threading import Lock
from typing import Any, NamedTuple

_PDFIUM = Lock()
"""The library is not safe to call from two threads."""
_INLINE_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/=]+")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_NO_IMAGE = "[image left out]"
_TEXT_OUTPUTS = ("text/markdown", "text/plain", "text/latex", "text/html")


class Document(NamedTuple):
    """The text of a file, and the parts that have none."""

    text: str
    left_out: str | None = None


class DocumentError(ValueError):
    """The file has no text to give. The message finishes a sentence that starts with the file's name."""


def read_pdf(data: bytes) -> Document:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        with _PDFIUM, pypdfium2.PdfDocument(data) as pdf:
            pages = [page.get_textpage().get_text_bounded() for page in pdf]
    except pypdfium2.PdfiumError:
        raise DocumentError("is a PDF that is damaged or has a password. Save a copy that opens without one.") from None
    # The library marks a hyphen at the end of a line with a control character.
    pages = [page.replace("\r\n", "\n").replace("\x02", "-").strip() for page in pages]
    if not any(pages):
        raise DocumentError("is a PDF with no text, such as a scan. Run OCR on it, or attach its pages as PNG images.")
    text = "\n\n".join(f"[page {number}]\n{page}" for number, page in enumerate(pages, 1))
    if blank := [str(number) for number, page in enumerate(pages, 1) if not page]:
        return Document(text, f"page {', '.join(blank)}")
    return Document(text)


def read_notebook(source: str) -> Document:
    """Cells and their text output. A file that is not a notebook, such as one in mid-merge, is given as it is."""
    try:
        text = "\n".join(part for cell in json.loads(source)["cells"] for part in _cell_parts(cell))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return Document(source)
    text = _INLINE_IMAGE.sub(_NO_IMAGE, text)
    return Document(text, "images" if _NO_IMAGE in text else None)


def _cell_parts(cell: dict[str, Any]) -> Iterator[str]:
    yield f"# %% [{cell['cell_type']}]"
    yield "".join(cell["source"])
    if cell.get("attachments"):
        yield _NO_IMAGE
    for output in cell.get("outputs", ()):
        yield "# Output:"
        yield _COLOURS.sub("", _output_text(output)).rstrip("\n")


def _output_text(output: dict[str, Any]) -> str:
    if output["output_type"] == "stream":
        return "".join(output["text"])
    if output["output_type"] == "error":
        return "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}"
    forms = output["data"]
    text = next(("".join(forms[kind]) for kind in _TEXT_OUTPUTS if kind in forms), "")
    if any(kind.startswith("image/") for kind in forms):
        return f"{text}\n{_NO_IMAGE}".lstrip()
    return text
