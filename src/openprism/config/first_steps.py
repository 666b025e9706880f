"""What a user who has set up no model is told."""

from openprism.base.options import option_set_to
from openprism.config.config import Config
from openprism.errors import ConfigError


def nothing_configured(config: Config, more: str = "") -> ConfigError:
    ways = [
        "There are three ways to start:",
        "  1. opencode: install it and run `opencode auth login`. Every provider signed in there is used.",
        f"  2. A key: export OPENROUTER_API_KEY (or another provider's), or put it in {config.home / '.env'}",
        f"  3. Local: `{option_set_to('backend', 'local')}` runs three small models, with no key.",
        more,
    ]
    return ConfigError("No models are set up yet.", hint="\n".join(filter(None, ways)))
