"""The local backend with its extra: the three embedded models, and a model of random weights behind a fake hub."""

import asyncio
import hashlib
import json
import shutil
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from aiohttp import web

from openprism import Request, events
from openprism.core.messages import Params
from tests.support.programs import download_env
from tests.support.world import ROOT, wait_until

pytestmark = pytest.mark.real

NAME = "acme/toy-100M"
# With no end token, it writes until its limit.
MAKE_TOY = """
import sys, torch, tokenizers, transformers
words = {word: index for index, word in enumerate("? a b c d e f g".split())}
core = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
template = "{% for message in messages %}{{ message.content }} {% endfor %}"
transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template).save_pretrained(sys.argv[1])
torch.manual_seed(0)
shape = dict(vocab_size=8, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
config = transformers.LlamaConfig(**shape, eos_token_id=None, max_position_embeddings=400)
transformers.LlamaForCausalLM(config).save_pretrained(sys.argv[1])
"""


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    made = subprocess.run([sys.executable, "-c", MAKE_TOY, folder], env={"HOME": str(folder)}, capture_output=True)
    assert made.returncode == 0, f"Run `scripts/_setup dev,local` first. {made.stderr}"
    return folder


@pytest.fixture
def local(world):
    world.set(backend="local", judge_backend=None, panel=None, judge_model=None)
    world.env["HF_ENDPOINT"] = world.provider.origin
    return world


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def publish(provider, files, name=NAME, stalled=None):
    """Serve a repository as the hub does. `stalled` is set once the weights have begun, and they never end."""

    async def send(request):
        data = files[request.path.rpartition("/")[2]]
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(data).hexdigest()}
        if not (stalled and request.method == "GET" and request.path.endswith(".safetensors")):
            return web.Response(body=data, headers=headers)
        response = web.StreamResponse(headers=headers | {"Content-Length": str(len(data))})
        await response.prepare(request)
        stalled.set()
        return await asyncio.sleep(3600)

    tree = [{"type": "file", "path": file, "size": len(data), "oid": "0"} for file, data in files.items()]
    provider.routes[f"/api/models/{name}/tree/main"] = tree
    for file in files:
        provider.routes |= {f"/{name}/resolve/{revision}/{file}": send for revision in ("main", "a" * 40)}


def fetched(provider):
    return {path.rpartition("/")[2] for path, _ in provider.gets if "/resolve/" in path}


def test_the_embedded_models_give_a_judged_answer(local):
    del local.env["HF_ENDPOINT"]
    local.env = download_env(local.user_home) | local.env | {"HF_HOME": str(ROOT / ".cache" / "huggingface")}
    local.set(max_tokens=96)
    run = local.json("What is the capital of France?", timeout=500)
    assert (run["grade"], run["status"], run["cost_usd"]) == ("full", "answered", 0)
    assert run["families"] == ["allenai", "huggingface", "ibm"]
    assert "Paris" in run["answer"]
    assert all(reply["input_tokens"] > 10 and 0 < reply["output_tokens"] <= 96 for reply in run["panel"])


def test_an_interrupted_download_leaves_nothing_and_a_whole_one_needs_no_network(local, toy):
    files, stalled = files_of(toy), threading.Event()
    local.write({"torch.py": "raise SystemError", "json.py": "raise SystemError"})
    local.set(panel=f"local/{NAME}", max_tokens=5)
    publish(local.provider, files, stalled=stalled)
    with local.start("a b") as command:
        assert stalled.wait(60)
        (worker,) = psutil.Process(command.pid).children()
        command.send_signal(signal.SIGINT)
        said = command.communicate(timeout=10)[1]
    assert command.returncode == 130
    assert said.index(f"Downloading {NAME} (1 MB)") < said.index("0% downloaded")
    assert not worker.is_running()
    assert not list(local.user_home.rglob("*.incomplete"))

    publish(local.provider, files | {"pytorch_model.bin": b"x", "modeling_toy.py": b"x", "README.md": b"x"})
    done = local.cli("a b")
    assert (done.returncode, len(done.stdout.split())) == (4, 5), done.stderr
    assert "cut off at its output limit" in done.stderr
    assert fetched(local.provider) == set(files)

    local.provider.gets.clear()
    assert local.json("a b")["panel"][0]["output_tokens"] == 5
    assert not local.provider.gets


def test_models_that_cannot_run_safely_are_refused_before_their_weights(local, toy):
    files, ran = files_of(toy), local.project / "ran"
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config"}}
    own_code = {"config.json": json.dumps(config).encode(), "own.py": f"open({str(ran)!r}, 'w')".encode()}
    publish(local.provider, files | own_code, "acme/code")
    publish(local.provider, {"config.json": b"{}", "pytorch_model.bin": b"x"}, "acme/pickle")
    publish(local.provider, {name: data for name, data in files.items() if "template" not in name}, "acme/base")
    run = local.json("A", "--panel", "acme/code,acme/pickle,acme/base,acme/missing")
    complaints = ["never run", "safetensors", "no chat template", "HTTP 404"]
    for reply, error_body in zip(run["panel"], complaints, strict=True):
        assert reply["reason"] == "unknown_model"
        assert error_body in reply["error"]
    assert fetched(local.provider).isdisjoint({"model.safetensors", "pytorch_model.bin", "own.py"})
    assert not ran.exists()


def test_one_process_serves_a_folder_until_a_cancel_stops_it(local, toy):
    ref = f"local/{shutil.copytree(toy, local.project / 'a toy')}"
    others = set(psutil.Process().children())

    async def go():
        async with local.prism() as prism:

            async def ask(question="a", panel=ref, **params):
                return (await prism.run(Request(question, panel=panel, judged=False, params=Params(**params)))).panel

            first, second = await ask(panel=f"{ref},{ref}", max_tokens=40)
            assert first.text != second.text
            (worker,) = set(psutil.Process().children()) - others
            assert not any("sk-made-up" in value for value in worker.environ().values())
            (spread,) = await ask(max_tokens=8, temperature=0, frequency_penalty=2)
            assert len(set(spread.text.split())) == 8
            assert (await ask("a " * 500))[0].reason == "too_long"
            (filled,) = await ask("a " * 370)
            assert (filled.truncated, filled.input_tokens + filled.output_tokens) == (True, 400)

            def cancel(event):
                if isinstance(event, events.SeatText) and not task.cancelling():
                    task.cancel()

            assert worker.is_running()
            task = asyncio.create_task(prism.run(Request("a", panel=ref), cancel))
            await asyncio.wait([task])
            await asyncio.to_thread(wait_until, lambda: not worker.is_running())

    local.env["OPENAI_API_KEY"] = "sk-made-up-for-another-provider"
    asyncio.run(go())
    assert not local.provider.gets


def test_effort_turns_thinking_on_or_off_where_the_template_has_a_switch(local, toy):
    thinker = shutil.copytree(toy, local.project / "thinker")
    with (thinker / "chat_template.jinja").open("a") as template:
        template.write("{% if enable_thinking %}a b c{% endif %}")

    async def go():
        async with local.prism() as prism:

            async def ask(folder, **params):
                params = Params(max_tokens=2, **params)
                run = await prism.run(Request("a", panel=f"local/{folder}", judged=False, params=params))
                return run.panel[0].input_tokens, any("no switch for thinking" in note for note in run.notes)

            plain, _ = await ask(thinker)
            assert await ask(thinker, effort="low") == (plain, False)
            assert await ask(thinker, effort="medium") == (plain + 3, False)
            assert await ask(thinker, effort="max", think=False) == (plain, False)
            assert await ask(toy, effort="high") == (plain, True)

    asyncio.run(go())


def test_a_killed_command_takes_its_models_with_it(local, toy):
    with local.start("A", "--panel", f"local/{toy}") as command:
        (worker,) = wait_until(psutil.Process(command.pid).children, 30)
        command.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
