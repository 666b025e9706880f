"""The real Codex, signed in with a made-up ChatGPT login to a loopback provider that speaks the Responses API."""

import asyncio
import base64
import json
import ssl
from datetime import UTC, datetime

import trustme
from aiohttp import web

from tests.support.programs import install_into
from tests.support.provider import Fail, Say, end_stream, judged


def token(**claims):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up-account"}
    claims = {"email": "user@example.test", "exp": 4102444800, "https://api.openai.com/auth": account} | claims
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "made-up"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def _with_tls(world):
    """The fake's own routes at an HTTPS origin, as Codex requires of a ChatGPT backend, and the authority's file."""
    authority, file = trustme.CA(), world.user_home / "authority.pem"
    authority.cert_pem.write_to_path(file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    runner = world.provider._runner
    world.provider._call(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start())
    return f"https://127.0.0.1:{runner.addresses[-1][1]}", file


def set_up(world, config="", access_token=None):
    """`config` is more of the user's config.toml."""
    install_into(world, "codex")
    origin, authority = _with_tls(world)
    tokens = {"id_token": token(), "access_token": access_token or token(), "refresh_token": "made-up-refresh"}
    login = {
        "auth_mode": "chatgpt",
        "tokens": tokens | {"account_id": "made-up-account"},
        "last_refresh": datetime.now(UTC).isoformat(),
    }
    usual = f"""chatgpt_base_url = "{origin}/backend-api"
openai_base_url = "{origin}/backend-api/codex"
check_for_update_on_startup = false
analytics.enabled = false
features.enable_request_compression = false
"""
    world.write({".codex/auth.json": json.dumps(login), ".codex/config.toml": usual + config}, world.user_home)
    world.env |= {"CODEX_CA_CERTIFICATE": str(authority), "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{origin}/token"}
    # A request for any address that those settings do not move ends at the fake too, which is no proxy.
    world.env |= {"HTTPS_PROXY": world.provider.origin, "NO_PROXY": "127.0.0.1"}
    account = {"id": "made-up-account", "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"}
    world.provider.routes["/backend-api/wham/accounts/check"] = {"accounts": [account]}
    world.provider.routes["/backend-api/codex/models"] = Fail(404)


def to_codex(world):
    return [seen for seen in world.provider.requests if seen.path.endswith("/responses")]


def responds(say=None, headers=None):
    """A `Say` or a text, as a script's reply in the Responses API. The default is that of an unscripted model."""

    def choose(seen):
        reply = say
        if reply is None:
            reply = judged() if seen.is_judge else f"Answer from {seen.model}."
        return _handler(Say(reply) if isinstance(reply, str) else reply, headers or {})

    return choose


def _handler(say, headers):
    async def send(request):
        await asyncio.sleep(say.delay)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"} | headers)
        await response.prepare(request)
        *events, last = _events(say)
        await response.write("".join(events).encode())
        return await end_stream(request, response, say, last)

    return send


def _event(kind, **fields):
    if kind.startswith("output_"):
        fields["output_index"] = 0
    return f"event: response.{kind}\ndata: {json.dumps({'type': f'response.{kind}', **fields})}\n\n"


def _events(say):
    yield _event("created", response={"id": "resp_1"})
    if say.reasoning:
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        yield _event("output_item.added", item=thought)
        yield _event("reasoning_summary_text.delta", item_id="rs_1", summary_index=0, delta=say.reasoning)
        yield _event("output_item.done", item=thought | {"summary": [{"type": "summary_text", "text": say.reasoning}]})
    if say.text:
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        yield _event("output_item.added", item=message)
        size = -(-len(say.text) // say.chunks)
        for start in range(0, len(say.text), size):
            yield _event("output_text.delta", item_id="msg_1", delta=say.text[start : start + size])
        if say.then == "end":
            yield _event("output_item.done", item=message | {"content": [{"type": "output_text", "text": say.text}]})
    for name, arguments in say.calls:
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name}
        yield _event("output_item.done", item=call | {"arguments": json.dumps(arguments)})
    read, written = say.usage["prompt_tokens"], say.usage["completion_tokens"]
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    if say.finish == "stop":
        yield _event("completed", response={"id": "resp_1", "usage": usage})
    else:
        reason = "max_output_tokens" if say.finish == "length" else say.finish
        yield _event("incomplete", response={"id": "resp_1", "usage": usage, "incomplete_details": {"reason": reason}})
