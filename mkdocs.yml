site_name: bayesavg
site_description: Bayesian model averaging and model comparison
theme:
  font: false
validation:
  anchors: warn
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            members_order: source
            heading_level: 3
            inherited_members: true
            filters: ["!^_", "!^of$"]
nav:
  - index.md
  - Regression:
      - data.md
      - formulas.md
      - families.md
      - priors.md
      - searches.md
      - results.md
      - plots.md
      - output.md
      - scikit-learn.md
      - from-r.md
      - methods.md
      - growth.md
  - Your own models:
      - evidence.md
      - bayes-factors.md
      - prediction.md
      - jumps.md
  - Structure:
      - mixtures.md
      - networks.md
  - Forecasting:
      - ensembles.md
      - dynamic.md
  - scale.md
  - reference.md
  - performance.md
  - code.md
