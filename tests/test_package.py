"""The product as it is installed, outside the checkout."""

import subprocess

import pytest

from tests.support.mcp import Host
from tests.support.packaging import allow_installs, copy_of_checkout
from tests.support.world import BIN, ROOT

pytestmark = pytest.mark.real


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(world, tmp_path, source):
    def run(*command):
        subprocess.run(command, env=world.env, cwd=checkout, check=True, capture_output=True)

    checkout, venv = copy_of_checkout(tmp_path / "checkout"), tmp_path / "venv"
    allow_installs(world)
    if source == "wheel":
        run(BIN / "uv", "build", "--wheel")
        [requirement] = (checkout / "dist").glob("openprism_fusion-*.whl")
    else:
        run("git", "init")
        run("git", "add", ".")
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Copy")
        requirement = f"git+{checkout.as_uri()}"
    run(BIN / "uv", "venv", venv)
    run(BIN / "uv", "pip", "install", "--python", venv, "-c", ROOT / "constraints.txt", requirement)

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}

    assert files(next(venv.glob("lib/*/site-packages/openprism"))) == files(checkout / "src" / "openprism")
    with world.start("Is it safe?", program=venv / "bin" / "openprism") as process:
        assert process.communicate()[0] == "The fused answer.\n"
    with world.start("doctor", program=venv / "bin" / "openprism") as process:
        assert "All checks passed" in process.communicate()[0]
    with Host(world, program=venv / "bin" / "openprism-mcp") as host:
        assert host.call("research", question="And then?", continue_from="last")[0].startswith("Grade: full")
