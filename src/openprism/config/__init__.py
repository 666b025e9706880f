"""Settings, providers, presets and skills: read once, validated, and passed in."""
