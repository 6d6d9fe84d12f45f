# Needs only Python. uv is installed into .tools if it is not on the PATH. It runs the Python in
# .python-version, which is 3.14 until h5py has a build for 3.15.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked

.PHONY: demo test lint docs bench

demo: $(UV)
	$(RUN) bayesavg fit usair \
	  "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays" \
	  --prior "g(41)" --model-prior uniform

# The test processes fill the cores, so BLAS threads would only spin.
test: $(UV)
	OMP_NUM_THREADS=1 $(RUN) pytest -q -n auto --maxprocesses 4 --dist worksteal $(ARGS)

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
