# git diff | openprism --panel code-review "Review this"
name: code-review
description: Three coding models review a change
priority: 50
triggers:
  - categories: review
mode: fusion
strategy:
  size: 3
  coding: true
  judge:
    enabled: true
    system: List the findings, worst first. Drop any that the code shown does not bear out.
params:
  system: >-
    You are reviewing code. Look for wrong results, lost data, races and security holes before style.
    For each finding give the file and line, an input that shows it, and the fix.
