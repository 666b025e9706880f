"""`openprism models`."""

from typing import TYPE_CHECKING, Annotated

import typer

from openprism.cli.output import say, show, show_json, table

if TYPE_CHECKING:
    from openprism.core.model import Model


def _described(model: "Model") -> dict[str, object]:
    fields = {name: getattr(model, name) for name in model.__slots__}
    tiers = [{"above": above, **rates._asdict()} for above, rates in model.long_prompts]
    return {"ref": model.ref, **fields, "long_prompts": tiers}


def models(
    search: Annotated[str, typer.Argument(metavar="[WORDS]", help="Only refs or families with these words.")] = "",
    backend: Annotated[str | None, typer.Option(metavar="B", help="opencode, direct or local.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the models as JSON.")] = False,
) -> None:
    """List presets and reachable models, with family and price (also: --list)."""
    from openprism.cli.event_loop import run_async
    from openprism.prism.model_list import list_models
    from openprism.report.summary import price_of

    found = run_async(lambda prism: list_models(prism, search, backend))
    for trouble in found.troubles:
        say(f"Warning: {trouble}")
    if as_json:
        show_json([_described(model) for model in found.models])
        return
    if not search:
        show("Presets\n" + table([(f"  {name}", seats) for name, seats in found.presets.items()]) + "\n")
    rows = []
    for model in found.models:
        if model.chat:
            window = f"{model.context:,}" if model.context else ""
            rows.append((f"  {model.ref}", model.family, price_of(model), window))
    show(f"Chat models on the {found.backend} backend: {len(rows):,}")
    if rows:
        show(table([("  REF", "FAMILY", "PRICE", "WINDOW"), *rows]))
