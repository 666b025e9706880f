"""What a caller, or a page in the operator's browser, cannot do."""

import json
import socket

import pytest
from starlette.datastructures import Headers

from openprism.config.openfusion.config_file import Server
from openprism.errors import ConfigError
from openprism.gateway.guard import Guard
from openprism.gateway.http_errors import HttpError
from tests.support.gateway import QUESTION, TOKEN
from tests.support.provider import Say
from tests.support.world import wait_until

pytest_plugins = ["tests.support.gateway"]
HOME_FILES = {
    "config.yaml": f"""
server: {{auth_token: {TOKEN}, allowed_origins: ["https://chat.example"], allowed_hosts: [prism.example]}}
log: {{level: debug}}
""",
    "presets/informed.yaml": """
panel: [hub/glm-5, hub/kimi-k3]
web_search: {enabled: true, api_key: made-up-search-key}
mcp_knowledge: {sources: [{server_cmd: "false --private-flag"}]}
""",
}
KEYED = {"authorization": f"Bearer {TOKEN}"}


def test_every_route_with_figures_needs_the_token_in_either_header(gateway):
    for path in ("/v1/models", "/v1/presets", "/v1/presets/research", "/v1/metrics", "/metrics"):
        for wrong in ({}, {"authorization": "Bearer"}, {"x-api-key": TOKEN[:-1]}, {"authorization": TOKEN}):
            assert gateway.http.get(path, headers=wrong).status_code == 401
        for right in (KEYED, {"x-api-key": TOKEN}, {"authorization": f"bearer {TOKEN}", "x-api-key": "other"}):
            assert gateway.http.get(path, headers=right).status_code == 200
    assert gateway.http.delete("/v1/presets/research").status_code == 401
    assert gateway.post(headers={"x-api-key": "é".encode()}).json()["error"]["code"] == "invalid_api_key"
    assert gateway.post("/v1/messages").json()["error"]["type"] == "authentication_error"
    assert not gateway.provider.requests
    assert gateway.http.get("/health").json().keys() == {"status"}
    assert "providers" in gateway.http.get("/health", headers=KEYED).json()
    assert gateway.http.get("/v1/dashboard").status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.rebound.example:80", "origin": "http://localhost.rebound.example:80"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:8080", "origin": "http://localhost:3000"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"host": "LOCALHOST:8080", "origin": "http://localhost:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "prism.example", "origin": "https://prism.example"}, 200),
    ],
)
def test_host_origin_and_content_type_keep_other_pages_out(gateway, headers, status):
    assert gateway.post(headers=KEYED | headers).status_code == status
    assert bool(gateway.provider.requests) == (status == 200)


def test_only_a_listed_origin_gets_through_a_preflight(gateway):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for origin, allowed in (("https://chat.example", "https://chat.example"), ("https://other.example", None)):
        preflight = gateway.http.options("/v1/chat/completions", headers=asking | {"origin": origin})
        assert preflight.headers.get("access-control-allow-origin") == allowed
        assert gateway.post(headers=KEYED | {"origin": origin}).headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize("ref", ["openai/gpt-6", "claude-code/opus", "local/some/folder", "opencode/big-pickle"])
def test_a_caller_cannot_seat_a_provider_that_is_not_configured(gateway, ref):
    made = {"name": "sly", "panel": ["hub/glm-5"], "judge": ref}
    assert gateway.post(headers=KEYED, panel=[ref]).status_code == 400
    assert gateway.post(headers=KEYED, judge=ref).status_code == 400
    assert gateway.http.post("/v1/presets", headers=KEYED, json=made).status_code == 400
    assert not gateway.provider.requests


def test_a_caller_cannot_choose_an_address_a_command_or_a_file(gateway):
    world = gateway.world
    world.write({"secret.txt": "heliotrope"})
    seat = {"provider": "hub", "model": "glm-5", "base_url": f"{world.provider.origin}/elsewhere", "api_key": "mine"}
    knowledge = {"sources": [{"server_cmd": "mkdir ran"}]}
    fields = {"files": ["secret.txt"], "dir": ".", "verify": "mkdir ran", "mcp_knowledge": knowledge}
    assert gateway.post(headers=KEYED, panel=[seat], **fields).status_code == 200
    for seen in gateway.provider.requests:
        assert (seen.path, seen.tools, "heliotrope" in seen.text) == ("/v1/chat/completions", [], False)
    made = {"name": "sly", "panel": [seat], "mcp_knowledge": knowledge}
    assert "seats only" in gateway.http.post("/v1/presets", headers=KEYED, json=made).json()["error"]["message"]
    image = {"type": "image_url", "image_url": {"url": (world.project / "secret.txt").as_uri()}}
    assert gateway.post(headers=KEYED, messages=[{"role": "user", "content": [image]}]).status_code == 400
    assert not any((folder / "ran").exists() for folder in (world.project, world.home))


def test_presets_are_shown_without_their_keys_and_commands(gateway):
    text = gateway.http.get("/v1/presets", headers=KEYED).text
    assert ("informed" in text, "made-up-search-key" in text, "private-flag" in text) == (True, False, False)


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(gateway):
    headers = KEYED | {"content-type": "application/json"}
    for content in (b" " * (10 << 20) + b"{}", iter([b" " * (1 << 20)] * 11)):
        response = gateway.http.post("/v1/messages", content=content, headers=headers)
        assert (response.status_code, response.json()["error"]["type"]) == (413, "request_too_large")
    for content in (b"{", b"[" * 100_000, b"\xff", b"[]"):
        assert gateway.http.post("/v1/chat/completions", content=content, headers=headers).status_code == 400


def test_unknown_routes_and_methods_have_the_protocols_shape(gateway):
    assert gateway.http.post("/chat/completions", headers=KEYED).json()["error"]["code"] == "not_found"
    assert gateway.http.put("/v1/presets/research", headers=KEYED).status_code == 405


def test_callers_text_is_neither_stored_nor_logged(gateway):
    gateway.provider.script("glm-5", "About heliotrope.")
    reply = gateway.post(headers=KEYED, messages=[{"role": "user", "content": "What is heliotrope?"}]).json()
    wait_until(lambda: f'"request","run":"{reply["openprism"]["run"]}"' in gateway.log)
    files = [
        path.read_bytes() for path in gateway.world.home.parent.rglob("*") if path.is_file() and not path.is_symlink()
    ]
    assert not any(b"What is heliotrope" in data or b"About heliotrope" in data for data in files)
    assert "heliotrope" not in gateway.http.get("/v1/metrics", headers=KEYED).text
    assert all(json.loads(line)["level"] for line in gateway.log.splitlines() if "serving on" not in line)
    assert TOKEN not in gateway.log


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('server: {addr: ":0"}', "needs a token"),
        ('server: {allowed_origins: ["*"]}', "without a token"),
        ("server: {addr: localhost}", "line 1: server.addr: write HOST:PORT"),
    ],
)
def test_an_unsafe_or_wrong_configuration_does_not_start(world, config, said):
    world.write({"gateway.yaml": config})
    done = world.cli("serve", "--config", "gateway.yaml")
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_an_exposed_gateway_takes_any_name_until_some_are_listed_and_a_blank_token_is_none():
    named = Headers({"host": "prism.lan:8080"})
    Guard(Server(), TOKEN, exposed=True).check_source(named)
    with pytest.raises(HttpError, match="allowed_hosts"):
        Guard(Server(allowed_hosts=["prism.example"]), TOKEN, exposed=True).check_source(named)
    with pytest.raises(ConfigError, match="needs a token"):
        Guard(Server(), " ", exposed=True)


def test_a_port_in_use_is_named(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = world.cli("serve", "--port", taken.getsockname()[1])
    assert (done.returncode, "Try another --port" in done.stderr) == (2, True)


def test_a_gateway_that_is_its_own_provider_does_not_loop(world, serve):
    world.env["OPENAI_API_KEY"], world.env["OPENAI_BASE_URL"] = "sk-ambient-0123456789", world.provider.url
    gateway = serve(config="server: {store_text: true}")
    assert gateway.post(panel=["openai/gpt-6"]).status_code == 400, "a key in the environment is not configuration"
    gateway.rewrite(
        {
            "config.yaml": f"""
server: {{store_text: true}}
providers: {{me: {{base_url: "{gateway.url}"}}}}
presets: {{items: {{round: {{panel: [me/round, hub/glm-5, hub/kimi-k3]}}}}}}
"""
        }
    )
    reply = gateway.post(model="round").json()
    assert "508" in reply["failed_panelists"][0]["error"]
    assert (len(world.provider.requests), gateway.metrics()["errors"]["loop_detected"]) == (3, 1)
    assert [run["question"] for run in world.json("runs")] == [QUESTION[0]["content"]]

    # A relay that drops the header, as opencode does.
    world.provider.script("glm-5", Say("Round."))
    messages = QUESTION
    for status in (200, 200, 200, 508):
        assert gateway.post(messages=messages).status_code == status
        messages = world.provider.seen("glm-5")[-1].body["messages"]
