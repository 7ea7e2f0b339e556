# `make docs` copies the tracked files to docs_dir, since the manual links to sources too.
site_name: h5zfp
docs_dir: build/manual
site_dir: build/site
strict: true
use_directory_urls: false
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_source: false
            show_root_toc_entry: false
            heading_level: 1
            separate_signature: true
            merge_init_into_class: true
nav:
  - README.md
  - Learning:
      - docs/tutorial.md
      - docs/installing.md
      - docs/modes-and-chunks.md
      - docs/troubleshooting.md
  - Ways in:
      - docs/command.md
      - docs/unchanged-programs.md
      - docs/python.md
      - docs/reader.md
      - docs/libraries.md
      - docs/zarr.md
      - docs/netcdf.md
      - docs/c-and-fortran.md
      - docs/rust.md
  - Reference:
      - docs/reference.md
      - docs/settings.md
      - docs/migrating.md
      - docs/performance.md
      - docs/format.md
      - CHANGELOG.md
  - Inside:
      - docs/architecture.md
      - CONTRIBUTING.md
