site_name: calderon
site_description: Electrical impedance tomography with neural operators
strict: true
theme:
  name: readthedocs
validation:
  anchors: warn
  omitted_files: warn
hooks: [docs/site/hooks.py]
exclude_docs: site/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            extensions: [docs/site/options.py]
nav:
  - What it does: index.md
  - Whole jobs:
      - own-ring.md
      - lungs.md
      - training.md
      - extending.md
      - paper.md
      - switching.md
  - Commands and functions:
      - usage.md
      - api.md
      - reference.md
      - pictures.md
      - clusters.md
      - CHANGELOG.md
  - Your data:
      - formats.md
      - checks.md
      - instruments.md
      - bodies.md
      - notation.md
  - Methods:
      - method.md
      - models.md
      - tanks.md
      - chests.md
      - uncertainty.md
      - classical.md
      - three-dimensions.md
  - Building blocks:
      - solver.md
      - theory.md
      - operators.md
  - What to expect:
      - benchmarks.md
      - limits.md
