PYTHON ?= python3
VENV ?= .venv
# Where torch comes from, if not PyPI. For its small CPU build on Linux: https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=
BIN := $(VENV)/bin

.PHONY: demo test install

demo: install
	$(BIN)/mmnmt experiment --config configs/experiments/demo.yaml --out demo-run

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	$(BIN)/pip install --quiet --constraint constraints.txt --index-url $(TORCH_INDEX) torch
endif
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
