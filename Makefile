PYTHON ?= python3
BIN = .venv/bin
OLD_TOKENIZERS = .venv/tokenizers-0.22 .venv/tokenizers-0.23

.PHONY: example test schema

example: .venv/.installed
	$(BIN)/tfr metadata_examples/reviews.json --only-convert
	$(BIN)/tfr cat metadata_examples/out/reviews.manifest.json -n 2

test: .venv/.installed-dev $(OLD_TOKENIZERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	tests/contained $(BIN)/pytest -q -rs -n 2 --dist loadgroup

schema: .venv/.installed
	$(BIN)/python -c "import json, tfr.metadata.model as m; print(json.dumps(m.json_schema(), indent=1))" > docs/metadata.schema.json

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('tfr needs Python 3.11 or later: try make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	@touch $@ .venv/.installed

# Beside the environment, which can hold only one version. Their dependencies come from there.
.venv/tokenizers-%: | .venv/.installed-dev
	$(BIN)/pip install -q --no-deps --target $@ "tokenizers==$*.*"
