"""The spellings of `config.yaml`, and the files in the home folder that are nearly ours."""

import pytest

from openprism import ConfigError, load_config
from openprism.config.config import modified
from openprism.config.home_files import holds_settings
from tests.support.gateway import TOKEN
from tests.support.world import wait_until

pytest_plugins = ["tests.support.gateway"]

LOCKED = f"server:\n  auth_token: {TOKEN}\n"


@pytest.mark.parametrize("name", ["config.yaml", "config.yml", "Config.YAML", "CONFIG.YML"])
def test_every_spelling_is_read_and_noticed(world, name):
    before = load_config(world.env)
    stamp = modified(before)
    world.write({name: LOCKED}, world.home)
    config = load_config(world.env)
    assert (config.yaml.file.server.auth_token, config.warnings) == (TOKEN, ())
    assert modified(before) != stamp
    assert not holds_settings(world.project)
    world.write({name: LOCKED})
    assert holds_settings(world.project)


@pytest.mark.parametrize("command", [["Is it safe?"], ["serve", "--port", "0"]])
def test_two_spellings_stop_the_start(world, command):
    world.write({"config.yaml": "", "config.yml": LOCKED}, world.home)
    done = world.cli(*command)
    assert (done.returncode, world.provider.requests) == (2, [])
    assert "holds config.yaml and config.yml" in done.stderr


def test_a_named_file_settles_which_is_meant(world):
    world.write({"config.yaml": "", "config.yml": LOCKED}, world.home)
    assert load_config(world.env, world.home / "config.yml").yaml.file.server.auth_token == TOKEN


def test_the_gateway_picks_up_a_config_yml_and_its_edits(serve):
    gateway = serve()
    for token in (TOKEN, f"{TOKEN}-2"):
        gateway.rewrite({"config.yml": f"server:\n  auth_token: {token}\n"})
        headers = {"authorization": f"Bearer {token}"}
        wait_until(lambda headers=headers: gateway.post(headers=headers).status_code == 200)
        assert gateway.post().status_code == 401
    gateway.rewrite({"config.yaml": ""}, expect="Not reloaded")
    assert gateway.post().status_code == 401


@pytest.mark.parametrize("name", ["config.yaml.txt", "config.yml.txt", ".env.txt"])
def test_a_name_that_notepad_extended_stops_the_start(world, name):
    world.write({name: ""}, world.home)
    with pytest.raises(ConfigError, match=f"Rename it to {name.removesuffix('.txt')},"):
        load_config(world.env)


def test_other_lookalikes_are_named_and_examples_and_backups_are_not(world):
    lookalikes = ["config.json", "config.toml", "providers.yaml"]
    world.write(dict.fromkeys([*lookalikes, ".env.example", "config.yaml.bak", "env/bin/python"], ""), world.home)
    warnings = load_config(world.env).warnings
    assert [warning.partition(" is not read")[0] for warning in warnings] == [str(world.home / n) for n in lookalikes]
