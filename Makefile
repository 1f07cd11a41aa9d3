# Each of demo, test, lint and wheel first installs and builds what it needs.
PYTHON ?= python3
JOBS ?= $(shell nproc)
ifeq ($(origin CXX),default)
CC := $(or $(shell command -v gcc-16),gcc)
CXX := $(or $(shell command -v g++-16),g++)
endif
BIN := .venv/bin
RUN := PYTHONPATH=python $(BIN)/python

PACKAGES := ccache clang-22 clang-format-22 clang-tidy-22 libdlpack-dev libgmock-dev \
  libgtest-dev libmlir-22-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools \
  ninja-build python3-dev python3-venv zlib1g-dev
CXX_FILES := $(shell find cmake include lib python/examples python/src test tools -name '*.cpp' -o -name '*.[ch]')
TIDIED := $(patsubst %,build/tidied/%,$(filter %.cpp,$(CXX_FILES)))

.PHONY: build demo test fuzz sanitize lint lint-all format wheel clean packages tests-built \
  tutorials serve test-serving test-pytorch test-pytorch-oldest test-pytorch-newest

build: build/build.ninja
	ninja -C build -j$(JOBS)

demo: build
	$(RUN) python/examples/demo.py

tutorials: build .venv/has-test
	for each in python/examples/tutorials/*.py; do echo "== $$each"; $(RUN) $$each || exit; done

test: tests-built .venv/has-test
	ctest --test-dir build --output-on-failure
	$(RUN) -m pytest -q -n $(JOBS)

tests-built: build
	ninja -C build -j$(JOBS) TegulaTests

# Inductor's kernels under the oldest and the newest supported PyTorch, each without Triton.
test-pytorch: build .venv/has-test
	@$(MAKE) --no-print-directory --output-sync -j$(JOBS) test-pytorch-oldest test-pytorch-newest

test-pytorch-oldest test-pytorch-newest: test-%: build/%/has-pytorch
	PYTHONPATH=python build/$*/bin/python -m tegula run -m pytest -q -p no:logging -p no:cacheprovider test/pytorch

fuzz: build
	PYTHONPATH=python:test/python $(BIN)/python -m fuzz --count 5000

# NVIDIA's server is large and holds NumPy back, so it has an environment of its own.
SERVING := build/serving
serve: build $(SERVING)/has-serving
	PYTHONPATH=python $(SERVING)/bin/python python/examples/serving/server.py $(ARGS)

test-serving: build $(SERVING)/has-serving
	$(SERVING)/bin/pytest -q -o pythonpath='python python/examples/serving' test/serving

# Clang reads the C++ library's headers from the GCC that builds Tegula.
CONFIGURE_WITH_CLANG = GCC_INSTALL_DIR=$$(dirname "$$($(CXX) -print-libgcc-file-name)") cmake

# The tools and the extension module under AddressSanitizer and UndefinedBehaviorSanitizer, on the
# tests that feed them damaged input. Debian's LLVM is not instrumented, so it must not be poisoned.
SANITIZED := $(CURDIR)/build/sanitize
SANITIZER_RUNTIME = $(shell clang-22 -print-file-name=libclang_rt.asan-$$(uname -m).so)
sanitize: export ASAN_OPTIONS := detect_leaks=0:allow_user_poisoning=0
sanitize: .venv/has-dev
	@third_party/install-packages libclang-rt-22-dev
	$(CONFIGURE_WITH_CLANG) --preset sanitize
	ninja -C $(SANITIZED) -j$(JOBS) all TegulaTests
	ctest --test-dir $(SANITIZED) --output-on-failure
	cd python && cp --parents $$(find tegula -name '*.py') $(SANITIZED)/package
	MANGLED_ROUNDS=10 LD_PRELOAD='$(SANITIZER_RUNTIME) libstdc++.so.6' $(BIN)/python -m pytest -q \
	  --capture=sys -o pythonpath='$(SANITIZED)/package test/python' test/python/simulator

# clang-tidy cannot read GCC's precompiled headers, so it has a build directory of its own, in which
# nothing else is compiled. It skips the files that it has passed before.
LINTED := build/lint
lint: tests-built
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check --quiet
	$(BIN)/mypy
	$(BIN)/python tools/reference.py | diff docs/reference.md -
	$(CONFIGURE_WITH_CLANG) --preset lint --log-level=ERROR
	ninja -C $(LINTED) -j$(JOBS) $$(ninja -C $(LINTED) -t targets all | sed -n 's/\(.*\.pch\): CXX.*/\1/p')
	@$(MAKE) --no-print-directory --keep-going -j$(JOBS) $(TIDIED)

lint-all:
	rm -rf build/tidied
	$(MAKE) lint

build/tidied/%: % .clang-tidy $(filter %.h,$(CXX_FILES))
	@clang-tidy-22 -p $(LINTED) --quiet $<
	@mkdir -p $(@D) && touch $@

format: .venv/has-dev
	clang-format-22 -i $(CXX_FILES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format --quiet
	$(BIN)/python tools/reference.py > docs/reference.md

wheel: build/build.ninja
	rm -rf dist build/setuptools
	$(BIN)/python -m build --wheel --no-isolation --skip-dependency-check --quiet

clean:
	rm -rf build dist python/tegula/*.so

build/build.ninja: | .venv/has-dev packages
	CC=$(CC) CXX=$(CXX) cmake --preset default

# An environment that is a link belongs to somebody else, and is left as it is.
unless_linked = test -L .venv || { $(1); }

.venv/has-dev: pyproject.toml | packages
	@$(call unless_linked,$(PYTHON) -m venv .venv && $(BIN)/pip install --quiet 'pip>=25.1' && \
	  $(BIN)/pip install --quiet --group dev && \
	  $(BIN)/pip install --quiet --no-build-isolation --editable .)
	@touch $@

# PyTorch is by far the largest download, and only tests use it.
.venv/has-test: .venv/has-dev
	@$(call unless_linked,$(BIN)/pip install --quiet --no-compile --group test)
	@touch $@

# Links to the packages in .venv, which saves a second copy of PyTorch.
build/pytorch-oldest/has-pytorch: .venv/has-test
	$(BIN)/python -m venv --clear --without-pip $(@D)
	find $(CURDIR)/.venv/lib/python3*/site-packages/ -mindepth 1 -maxdepth 1 ! -name 'triton*' \
	  -exec ln -s -t $(@D)/lib/python3*/site-packages {} +
	@touch $@

build/pytorch-newest/has-pytorch: pyproject.toml | .venv/has-dev
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(@D) install --quiet --no-compile --group pytorch-newest
	$(BIN)/pip --python $(@D) uninstall --quiet --yes triton
	@touch $@

$(SERVING)/has-serving: pyproject.toml | .venv/has-dev
	$(BIN)/python -m venv $(SERVING) && $(SERVING)/bin/pip install --quiet 'pip>=25.1'
	$(SERVING)/bin/pip install --quiet --no-compile --group serving
	@touch $@

packages:
	@third_party/check-toolchain $(CXX)
	@third_party/install-packages $(PACKAGES)
