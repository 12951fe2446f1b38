PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo docs test test-cluster bench bench-quick peers

demo: $(VENV)/.installed
	$(BIN)/python pipelines/demo.py

docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs site

test: $(VENV)/.installed-test docs
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q distml  # or each of the tests' processes may do it again
	$(BIN)/pytest --numprocesses 2 --ignore tests/cluster

test-cluster: $(VENV)/.installed-test
	$(BIN)/pytest tests/cluster

# BENCH takes the suite's filters, as in BENCH="--only LMNN --inputs uint8".
bench: peers
	$(BIN)/python -m benchmarks.suite $(BENCH)

bench-quick: peers
	$(BIN)/python -m benchmarks.suite --quick $(BENCH)

peers: $(VENV)/.installed-peers

# What the benchmarks race against. The LMNN peers need an old scikit-learn, so they live apart.
$(VENV)/.installed-peers: $(VENV)/.installed-test
	$(BIN)/pip install --quiet faiss-cpu scikit-learn-intelex pynndescent
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet 'scikit-learn==1.6.*' 'numpy==2.2.*' six metric-learn==0.7.0
	.venv-peers/bin/pip install --quiet --no-deps pylmnn==1.6.4
	touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/.installed-docs: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@
