"""`openprism serve`: fusion as a model behind the OpenAI and Anthropic APIs."""
