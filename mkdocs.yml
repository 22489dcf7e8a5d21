site_name: factorcheck
site_description: What a multi-omics factor model explains, where it fails and how far to trust it
theme:
  name: readthedocs
  highlightjs: false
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
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
nav:
  - index.md
  - choosing.md
  - Tutorials:
      - tutorials/drugs-and-mutations.md
      - tutorials/gene-programmes.md
      - tutorials/repeated-measures.md
      - tutorials/along-the-genome.md
  - Checking a model:
      - models-and-data.md
      - formats.md
      - model-formats.md
      - command-line.md
      - quantities.md
      - markers.md
      - report.md
      - plots.md
  - Findings:
      - findings.md
      - findings-input.md
      - findings-residuals.md
      - findings-views.md
      - findings-factors.md
      - swaps.md
      - covariates.md
      - simulation.md
      - calibration.md
  - Fitting:
      - factors.md
      - nmf.md
      - projection.md
      - rank-and-stability.md
      - compare.md
      - model-file.md
  - Reference:
      - large-data.md
      - performance.md
      - api.md
      - architecture.md
