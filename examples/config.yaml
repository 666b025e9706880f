# Copy this folder's contents into your OpenPrism home folder, or run: openprism serve --config examples/config.yaml
# Every key is optional. Paths start from this file's folder. docs/presets.md describes presets and skills.

server:
  addr: 127.0.0.1:8080
  auth_token: ${OPENPRISM_TOKEN:} # Needed on any address but loopback. The colon makes the variable optional.

# Providers from providers.json and from key variables are there already. To add one here:
# providers:
#   hub:
#     base_url: https://llm.example.com/v1
#     api_key: ${HUB_API_KEY}
#     max_concurrent: 8

presets:
  dir: presets
  items:
    second-opinion:
      description: Two makers and a judge
      size: 2

fusion:
  panel_timeout_per_model: 5m # The judge gets twice this.

cache: # For the gateway.
  enabled: true
  max_size: 1000
  ttl: 5m

rate_limit: # For the gateway, in requests a second.
  enabled: true
  default: {rate: 10, burst: 20}
  presets:
    deep-research: {rate: 0.2, burst: 3}

log:
  level: info
