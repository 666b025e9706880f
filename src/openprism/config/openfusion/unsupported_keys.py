"""The keys of OpenFusion's that have no effect here, and what to do in their place."""

_ROUTER = "Use skills with triggers, and the model `auto`."
_SECOND_JUDGE = "There is one judge: give its seat your strongest model."
_PRIORITY = "Set the skill's own `priority`."
_INSTEAD = {
    "dag": "Ask the steps in turn with `openprism -c`, or let your agent plan them.",
    "router": _ROUTER,
    "classifier_url": _ROUTER,
    "classifier_model": _ROUTER,
    "classifier_timeout": _ROUTER,
    "guardrails": "Nothing is filtered: put a filtering proxy in front if you need one.",
    "logging": "In place of the CSV hook, set `server.store_text: true` and read `openprism runs --json`.",
    "moa_second_provider": _SECOND_JUDGE,
    "moa_second_model": _SECOND_JUDGE,
    "queries": "The question itself is the one query.",
    "custom_endpoint": "For your own search service, set SEARXNG_URL and `backend: searxng`.",
    "priority_boost": _PRIORITY,
    "priority_lower": _PRIORITY,
}


def advice_for(key: str) -> str:
    """The next step for a key that is not ours, whether it is OpenFusion's or a mistake."""
    return _INSTEAD.get(key, "Check its spelling, or remove it.")
