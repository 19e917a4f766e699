# Needs only Python 3.11 or later. The frameworks go into tensorparity's own cache, on first use.
PYTHON ?= $(shell command -v python3 >/dev/null && python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' && echo python3 || echo python3.11)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test test-all lint types imports check install bytecode bundle clean

run: bytecode
	$(BIN)/tensorparity run $(ARGS)

test: ONLY := -m "not slow"
test test-all: bytecode
	$(BIN)/tensorparity env build all
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder $(ONLY) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(INSTALLED)
	$(BIN)/mypy

imports: $(INSTALLED)
	$(BIN)/lint-imports --no-cache

check: lint types imports

install: $(INSTALLED)

# Under PYTHONDONTWRITEBYTECODE each of our processes would otherwise compile the source anew.
bytecode: $(INSTALLED)
	@$(BIN)/python -m compileall -q runner specs plugins reports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# For a machine without a network. It needs neither uv, which builds environments, nor SciPy, which is 35 MB.
FOR ?= 3.12
MACHINE ?= x86_64
BUNDLE ?= tensorparity-bundle
PIP := $(PYTHON) -m pip --quiet --disable-pip-version-check
bundle:
	rm -rf "$(BUNDLE)"/unpacked-* "$(BUNDLE)"/*.whl
	$(PIP) wheel --no-deps --wheel-dir "$(BUNDLE)" .
	$(PIP) download --only-binary :all: --python-version $(FOR) --dest "$(BUNDLE)" "$(BUNDLE)"/tensorparity-*.whl \
		$(foreach glibc,_2_28 _2_27 _2_26 _2_24 _2_17 2014,--platform manylinux$(glibc)_$(MACHINE))
	rm "$(BUNDLE)"/scipy-*.whl "$(BUNDLE)"/uv-*.whl
	cp bundle/__main__.py "$(BUNDLE)"
	@du -sh "$(BUNDLE)"

clean:
	rm -rf .venv .tox dist tensorparity-bundle tensorparity-report
