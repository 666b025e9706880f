# `auto` falls back to the preset of this name.
name: budget
description: A budget panel of two makers, with short answers
size: 2 # To choose cheaper models than OpenPrism would, list them under `panel:` in place of this.
params:
  max_tokens: 4000 # Reasoning counts towards it.
  system: Answer in under 250 words.
judge:
  max_tokens: 6000
  system: Keep the answer under 250 words.
