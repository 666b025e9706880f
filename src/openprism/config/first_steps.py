"""What a user who has set up no model is told."""

from collections.abc import Sequence

from openprism.base.options import option_set_to
from openprism.config.config import Config
from openprism.errors import ConfigError


def nothing_configured(config: Config, found: Sequence[str] = ()) -> ConfigError:
    """`found` is what this machine has that could serve, and why it does not."""
    ways = [
        *found,
        "There are four ways to start:",
        "  1. opencode: install it and run `opencode auth login`. Every provider signed in there is used.",
        f"  2. A key: export OPENROUTER_API_KEY (or another provider's), or put it in {config.home / '.env'}",
        "  3. A program that you have: sign in to Claude Code or Codex, or start Ollama and pull a model.",
        f"  4. Local: `{option_set_to('backend', 'local')}` runs three small models, with no key.",
    ]
    return ConfigError("No models are set up yet.", hint="\n".join(ways))
