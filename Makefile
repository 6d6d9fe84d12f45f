# Needs only Python 3.11 or later. uv is installed into .tools if it is not on the PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked

.PHONY: demo test lint docs bench

demo: $(UV)
	$(RUN) bayesavg fit usair \
	  "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays" \
	  --prior "g(41)" --model-prior uniform

test: $(UV)
	$(RUN) pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

docs: $(UV)
	$(RUN) zensical build --strict

bench: $(UV)
	$(RUN) python -m benchmarks $(ARGS)

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
