"""Whether the models were shown a file. It goes by content, so a file that was piped or pasted counts too."""

from collections.abc import Iterable, Sequence

from openprism.base.redaction import Redactor
from openprism.verify.edits.fences import code_blocks


class ShownText:
    """The whole files that are in a conversation."""

    def __init__(
        self, material: Iterable[str], questions: Sequence[str], answers: Iterable[str], redactor: Redactor
    ) -> None:
        blocks = [code for text in (*questions, *answers) for code in code_blocks(text)]
        self._whole = {text.strip() for text in ("", *material, *blocks)}
        self._questions = questions
        self._redactor = redactor

    def includes(self, text: str) -> bool:
        text = self._redactor.text(text).strip()
        # A file of one line may be a word that the question happens to use.
        return text in self._whole or ("\n" in text and any(text in question for question in self._questions))
