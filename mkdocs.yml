site_name: herl
site_description: Goal-conditioned reinforcement learning with hindsight replay
theme:
  name: material
  # Web fonts would make the site depend on a network.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
exclude_docs: "*.py*"
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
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
  - architecture.md
