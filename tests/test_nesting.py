"""An OpenPrism that one of our own seats starts refuses to run."""

import pytest

from openprism.errors import UsageError
from tests.support.fake_programs import fake_claude, fake_codex
from tests.support.mcp import Host

REFUSAL = "it was started by a panelist or judge of another run"


@pytest.mark.parametrize(("install", "ref"), [(fake_claude, "claude-code/opus"), (fake_codex, "codex/default")])
def test_every_front_refuses_in_a_seats_environment(world, install, ref):
    calls = install(world, "sys.exit()")
    world.run(panel=ref, judged=False)
    world.env |= calls()[-1]["env"]

    for arguments in (["Is it safe?"], ["serve", "--port", "0"]):
        done = world.cli(*arguments)
        assert (done.returncode, REFUSAL in done.stderr) == (2, True), done.stderr
    with Host(world) as host:
        text, is_error = host.call("research", question="Is it safe?")
    assert (is_error, REFUSAL in text) == (True, True)
    with pytest.raises(UsageError, match=REFUSAL):
        world.run()
    assert world.provider.requests == []
