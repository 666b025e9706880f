"""Replies that edit files, and a project to apply them to."""

import re

from openprism.base.redaction import Redactor
from openprism.base.text import plain_text
from openprism.verify.edits.applier import apply_reply
from openprism.verify.line_ends import buffer_of, text_of
from openprism.verify.shown_text import ShownText
from openprism.verify.workspace import ProjectWorkspace
from tests.support.provider import judged
from tests.support.world import KEY


class TextFiles:
    """A project in memory, all of which the models were shown."""

    def __init__(self, texts):
        self.texts = texts

    def resolve(self, name, *, removing=False):
        return name

    def buffer(self, path):
        return buffer_of(self.texts[path], self.texts[path]) if path in self.texts else None

    def was_shown(self, path):
        return True


def edited(texts, reply, **options):
    """The project's texts after the reply."""
    buffers = apply_reply(reply, TextFiles(texts), **options).buffers
    after = texts | {path: buffer and text_of(buffer, texts.get(path, "")) for path, buffer in buffers.items()}
    return {path: text for path, text in after.items() if text is not None}


def block(path, old, new):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n"


def letter_of(seen, text):
    """The letter of the candidate that holds this text, in what a judge was sent."""
    return next(
        letter for letter, body in re.findall(r"(?s)<<<\w+ Panelist (\w) (.*?)\n\w{12}>>>", seen.text) if text in body
    )


def picks(text, more="It is the simplest."):
    """A judge that picks the candidate that holds this text."""
    return lambda seen: judged(f"Pick: {letter_of(seen, text)}\n{more}")


def workspace(world, *shown, **options):
    redactor = Redactor([KEY])
    paths = [world.project / name for name in shown]
    material = [redactor.text(plain_text(path.read_bytes())) for path in paths]
    text = ShownText(material, [], [], redactor)
    return ProjectWorkspace(world.project, world.env, redactor, text, **{"attached": paths} | options)


def tree(folder):
    """Every path's bytes and mode, but git's own."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes() if path.is_file() else None, path.stat().st_mode)
        for path in paths
    }
