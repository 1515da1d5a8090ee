site_name: tvdata
site_description: A LightningDataModule that augments whole batches on the training device, exactly.
use_directory_urls: false # So that site/index.html works without a server.
exclude_docs: hooks/
not_in_nav: |
  examples/
  LICENSE.md
hooks: [docs/hooks/pages.py, docs/hooks/gallery.py]
validation:
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "^__call__$", "!^on_", "!^(prepare_data|setup|trainer|transfer_batch_to_device)$"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
