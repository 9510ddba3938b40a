site_name: calderon
site_description: Electrical impedance tomography with neural operators
strict: true
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the web; Pygments colours the code instead.
markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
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
  - Tutorials:
      - A tank: tutorials/tank.md
      - A chest: tutorials/chest.md
      - Your own network: tutorials/network.md
      - Invertible operators: tutorials/operators.md
  - Everyday use:
      - usage.md
      - defaults.md
      - pictures.md
      - lungs.md
      - switching.md
  - Your data:
      - formats.md
      - instruments.md
      - bodies.md
      - frequencies.md
      - partial-boundary.md
      - checks.md
  - What to expect:
      - uncertainty.md
      - limits.md
      - benchmarks.md
  - Methods:
      - method.md
      - models.md
      - tanks.md
      - chests.md
      - solids.md
      - classical.md
      - three-dimensions.md
  - Research:
      - training.md
      - extending.md
      - paper.md
      - theory.md
      - operators.md
      - solver.md
      - clusters.md
  - Reference:
      - api.md
      - Functions and classes: reference.md
      - notation.md
      - CHANGELOG.md
