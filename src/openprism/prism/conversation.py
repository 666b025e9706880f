"""What the models are asked: the question, its material, and the earlier turns that it continues."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from openprism.engine.messages import Image, Material, Message
from openprism.engine.prompting import last_user_index, with_material
from openprism.engine.replacing import HIDDEN, Redactor
from openprism.engine.request import Request
from openprism.engine.results import Run
from openprism.errors import UsageError
from openprism.evidence.files import Attachments
from openprism.history.saved import History, Turn


@dataclass(frozen=True, slots=True)
class Conversation:
    question: str
    messages: tuple[Message, ...]
    typed: tuple[str, ...]
    """The user's own words in every turn, without their material."""
    material: tuple[Material, ...]
    images: tuple[Image, ...]
    private: bool
    """It holds material, now or from an earlier turn."""
    parent: str | None
    rejudged: Run | None
    notes: tuple[str, ...]


async def converse(request: Request, history: History, redactor: Redactor) -> Conversation:
    notes = []
    turns: list[Turn] = []
    if name := request.rejudge or request.continue_from:
        turns, whole = await history.thread(name, request.cwd)
        if not whole:
            notes.append("Earlier turns of this thread were forgotten, so the models did not see them.")
    rejudged = None
    if request.rejudge:
        rejudged, material, images = turns.pop()
        messages: tuple[Message, ...] = (Message("user", rejudged.question),)
        if any(reply.check for reply in rejudged.panel):
            notes.append(
                "The judge sees the earlier checks, but its new code is NOT run. To check it, ask with --verify."
            )
    else:
        messages = request.messages or (Message("user", request.question.strip()),)
        if not any(message.role == "user" and (message.text.strip() or message.images) for message in messages):
            raise UsageError('The question is empty. Ask one, as in: openprism "Is SQLite safe on NFS?"')
        if turns and turns[-1].run.status != "answered":
            raise UsageError(
                f"Run {turns[-1].run.id} has no judged answer to continue from. Run `openprism rejudge` on it first."
            )
        if turns and (earlier_run := turns[-1].run).mode == "code":
            dropped = ["--mode code"] * (request.mode != "code")
            dropped += ["--verify"] * (earlier_run.verified is not None and not request.verify)
            notes += [f"The last turn had {' and '.join(dropped)}, which a follow-up needs again."] * bool(dropped)
        material, images = (), ()
        if request.files or request.material or request.images:
            attached = await asyncio.to_thread(_attach, request)
            material, images = tuple(attached.material), (*request.images, *attached.images)
            notes += attached.notes

    clean = tuple(replace(message, text=redactor.text(message.text)) for message in messages)
    material = tuple(Material(redactor.text(item.label), redactor.text(item.text)) for item in material)
    if not rejudged and (HIDDEN in clean[-1].text or any(HIDDEN in item.text for item in material)):
        notes.append("One of your API keys was in the input. It was hidden from the models.")
    earlier = [
        message
        for turn in turns
        for message in (
            # The run's id as the marker keeps an earlier turn the same each time, for providers' prompt caches.
            *with_material([Message("user", turn.run.question)], turn.material, turn.images, turn.run.id),
            Message("assistant", turn.run.answer),
        )
    ]
    return Conversation(
        clean[last_user_index(clean)].text,
        (*earlier, *clean),
        (*(turn.run.question for turn in turns), *(message.text for message in clean if message.role == "user")),
        material,
        images,
        bool(material or images or any(turn.material or turn.images for turn in turns)),
        turns[-1].run.id if turns else None,
        rejudged,
        tuple(notes),
    )


def _attach(request: Request) -> Attachments:
    attached = Attachments(request.cwd or Path.cwd(), request.roots, request.material)
    for name in request.files:
        attached.add(name)
    return attached
