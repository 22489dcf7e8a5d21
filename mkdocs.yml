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
  - Fitting:
      - factors.md
      - nmf.md
      - rank-and-stability.md
      - projection.md
      - compare.md
      - large-data.md
  - Reading a result:
      - report.md
      - markers.md
      - covariates.md
      - plots.md
  - Acting on a finding:
      - findings.md
      - findings-input.md
      - swaps.md
      - findings-views.md
      - findings-factors.md
      - findings-residuals.md
  - Reference:
      - models-and-data.md
      - formats.md
      - model-formats.md
      - command-line.md
      - quantities.md
      - model-file.md
      - simulation.md
      - calibration.md
      - performance.md
      - api.md
      - architecture.md
