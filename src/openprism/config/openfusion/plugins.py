"""The values of a provider's `plugin` key."""

from dataclasses import replace

from openprism.config.providers import Provider

_DEEPSEEK_TEMPERATURE = 0.3


def with_plugin(provider: Provider, plugin: str) -> Provider:
    """As in OpenFusion, an unknown name changes nothing."""
    match plugin.lower():
        case "deepseek":
            return replace(provider, temperature=_DEEPSEEK_TEMPERATURE)
        case "openrouter":
            return replace(provider, vendor_prefixes=True)
    return provider
