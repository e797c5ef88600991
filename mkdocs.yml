# Zensical builds the manual from this file.
site_name: herl
site_description: Goal-conditioned reinforcement learning with hindsight replay
theme:
  # Web fonts would make the site depend on a network.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
exclude_docs: "*.py*"
nav:
  - index.md
  - tutorial.md
  - Guides:
      - arms.md
      - environments.md
      - troubleshooting.md
      - configuration.md
      - runs.md
      - robustness.md
      - export.md
      - hardware.md
      - offline.md
      - cameras.md
      - sweeps.md
      - docker.md
      - extending.md
      - migrating.md
  - Reference:
      - commands.md
      - keys.md
      - python.md
      - files.md
  - how-it-works.md
  - results.md
  - performance.md
  - architecture.md
