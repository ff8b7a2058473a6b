PYTHON ?= python3
BIN = .venv/bin
OLD_TOKENIZERS = .venv/tokenizers-0.22 .venv/tokenizers-0.23
TRANSFORMERS = .venv/transformers-5.27
TORCH = .venv/torch-2.13
OLD_ARROW = .venv/pyarrow-18
KERNEL = $(wildcard tfr/native/*.[ch])
WARNINGS = -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror
# These run a second time, without the kernel.
FORMAT_TESTS = tests/inputs tests/columns tests/records tests/stages/shuffle tests/stages/counting \
	tests/project/test_released.py tests/project/test_stored_formats.py tests/readers/test_dataframe.py \
	tests/reports/test_verify.py tests/readers/test_arrow.py tests/readers/training/test_batches.py
# Those of them that are slow, and about parts that the kernel has no hand in, don't.
NOT_OF_KERNEL = damaged_download or compressor or of_level_6 or outage_of_the_hub or both_lines or transformers or test_templates
FUZZ_SECONDS ?= 600
# The tests start hundreds of processes, and each would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example quick test schema fuzz

example: .venv/.installed
	$(BIN)/tfr metadata_examples/reviews.json --only-convert
	$(BIN)/tfr cat metadata_examples/out/reviews.manifest.json -n 2

# A test checks that the imports of PyTorch exist.
quick: .venv/.installed-dev $(TORCH)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	tests/contained $(BIN)/pytest -q -n 2 --dist loadgroup --quick

test: .venv/.installed-dev $(OLD_TOKENIZERS) $(OLD_ARROW) $(TRANSFORMERS) $(TORCH)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# On the other core meanwhile, compile what the tests import, which each of their workers would do again.
	$(BIN)/pytest -q --collect-only >/dev/null 2>&1 & $(BIN)/mypy && wait
	$(BIN)/clang-format --dry-run --Werror $(KERNEL) tests/native/*.[ch]
	$(BIN)/python tfr/native/build.py $(WARNINGS)
	tests/contained $(BIN)/pytest -q -rs -n 2 --dist loadgroup -m "not s3"
	tests/contained $(BIN)/python -m tests.support.network $(BIN)/pytest -q -rs -n 2 -m s3
	TFR_NATIVE=0 tests/contained $(BIN)/pytest -q -rs -n 2 --dist loadgroup -m "not s3" -k "not ($(NOT_OF_KERNEL))" $(FORMAT_TESTS)

# Needs clang with libFuzzer. `make -j2 fuzz` runs two targets at once.
fuzz: fuzz-cells fuzz-objects fuzz-records

fuzz-%: .venv/.installed-dev
	mkdir -p build/fuzz/$*-corpus
	$(BIN)/python -m tests.native.seeds $* build/fuzz/$*-corpus
	clang -std=c11 -O1 -g $(WARNINGS) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-Itfr/native tests/native/fuzz_$*.c $(filter-out %.h %/module.c,$(KERNEL)) -o build/fuzz/$*
	cd build/fuzz && ./$* -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=10 -verbosity=0 -print_final_stats=1 $*-corpus

schema: .venv/.installed
	$(BIN)/python -c "import json, tfr.metadata.model as m; print(json.dumps(m.json_schema(), indent=1))" > docs/metadata.schema.json

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('tfr needs Python 3.11 or later: try make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml $(KERNEL) | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

# uv takes a fifth of pip's time, but doesn't read pip's settings, such as a mirror.
.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e ".[dev]" || $(BIN)/pip install -q --no-compile -e ".[dev]"
	@touch $@ .venv/.installed

# Beside the environment, which can hold only one version. Their dependencies come from there.
.venv/tokenizers-%: | .venv/.installed-dev
	$(BIN)/pip install -q --no-deps --target $@ "tokenizers==$*.*"

.venv/pyarrow-%: | .venv/.installed-dev
	$(BIN)/pip install -q --no-deps --no-compile --target $@ "pyarrow==$*.*"

# It judges our ids, with tokenizers 0.23. Its tokenizers need only these two packages besides the environment's.
.venv/transformers-%: | .venv/.installed-dev
	$(BIN)/pip install -q --no-deps --no-compile --target $@ "transformers==$*.*" regex safetensors

# Apart too, since transformers and Keras would import it in every test.
.venv/torch-%: | .venv/.installed-dev
	$(BIN)/pip install -q --no-compile --target $@ "torch==$*.0" torchdata
