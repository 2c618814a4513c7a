site_name: parity-zoo
site_dir: build/docs
use_directory_urls: false  # so that the pages open from a folder too
strict: true
validation:
  anchors: warn
  omitted_files: warn
exclude_docs: |
  site/*.py
  __pycache__/
hooks: [docs/site/hooks.py]
extra_css: [site/style.css]
theme:
  name: material
  font: false  # nothing is fetched from a network
  features: [navigation.sections, toc.integrate, content.code.copy]
markdown_extensions:
  - md_in_html
  - pymdownx.highlight:
      line_spans: line  # so that a wrapped line can hang
  - pymdownx.superfences
nav:
  - Quick start: index.md
  - Tutorial: tutorial.md
  - Algorithms:
      - algorithms/vpg.md
      - algorithms/ppo.md
      - algorithms/naf.md
      - algorithms/td3.md
      - algorithms/sac.md
      - algorithms/crossq.md
      - algorithms/bdq.md
      - algorithms/hindsight.md
      - algorithms/memory.md
  - Guides:
      - environments.md
      - stepping.md
      - compilation.md
      - networks.md
      - runs.md
      - tracking.md
      - steering.md
      - export.md
      - experiments.md
      - notebooks.md
      - from-stable-baselines3.md
      - adding-an-algorithm.md
      - check.md
      - porting.md
  - Lessons:
      - lessons/gradients.md
      - lessons/layers.md
      - lessons/numbers.md
      - lessons/habits.md
  - Evidence:
      - parity.md
      - benchmarks.md
      - defaults.md
      - speed.md
      - gpu.md
      - libraries.md
  - Reference:
      - options.md
      - commands.md
      - api.md
      - architecture.md
