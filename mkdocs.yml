# `make docs` builds the manual into site/. Any warning fails the build.
site_name: noflite
site_description: The whole distribution of a treatment's effect, by normalizing flows
strict: true
use_directory_urls: false # so that the built pages open from disk, with no server

# The hooks lay the site out as the repository is, so these paths start at its root.
hooks:
  - scripts/docs_hooks.py
watch: [README.md, noflite, baselines]

nav:
  - Home: README.md
  - Using it:
      - docs/your-data.md
      - docs/tables.md
      - docs/estimands.md
      - docs/methods.md
      - docs/performance.md
  - Benchmarks:
      - docs/reproducing.md
      - docs/results.md
      - docs/data.md
      - docs/sweeps.md
  - Extending it:
      - docs/adding-a-model.md
      - docs/architecture.md
  - API reference:
      - docs/api/models.md
      - docs/api/distributions.md
      - docs/api/assessment.md
      - docs/api/plots.md
      - docs/api/baselines.md
      - docs/api/extending.md
      - docs/api/errors.md

validation:
  nav:
    omitted_files: ignore # the results' tables are reached by links. A test checks that the manual's pages are listed.
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn

theme:
  name: material
  font: false # the default fetches fonts from Google
  features: [content.code.copy, navigation.sections, toc.follow]

markdown_extensions:
  - admonition
  - toc:
      permalink: true
  - pymdownx.arithmatex:
      generic: true
      inline_syntax: [dollar]
      block_syntax: []
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format
            kwds: { mode: generic }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
