# The hooks use the tools that `make develop` installs, so that they agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: cython-lint
        name: cython-lint
        entry: sh -c 'PATH="$PWD/.venv/bin:$PATH" cython-lint "$@"' --  # it runs pycodestyle from PATH
        language: system
        files: \.(pyx|pxd|pxi)$
      - id: no-generated-files
        name: generated files are never committed
        entry: "DO-NOT-MODIFY-THIS-FILE: format=[0-9]+; content-sha256=[0-9a-f]{64}"
        language: pygrep
        exclude: ^tests/
