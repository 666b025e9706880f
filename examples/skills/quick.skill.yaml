name: quick
description: One model for greetings, translations and short, easy questions
priority: 10
triggers:
  - {tokens: "<50", requires_think: false}
  - {categories: translation, requires_think: false}
mode: direct
strategy:
  size: 1 # Or name it: `provider: hub` and `model: some-id`.
