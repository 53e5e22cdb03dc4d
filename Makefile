# Every target sets up .venv by itself. CUDA_PATH or CUDA_HOME names a toolkit; without them NVIDIA's wheels are used.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --quiet
PEER := build/peer/bin/python
BUILD_TOOLS := 'setuptools>=77' 'cython>=3.1,<3.4' pyclibrary==0.3.0
PYTEST := -m pytest -n $(JOBS) --dist loadfile

.PHONY: demo test test-slow test-toolkit test-numba test-triton test-clients test-gpu gpu-kit rehearse-gpu-kit
.PHONY: wheels test-platforms bench docs lint report references install develop clean

demo: install
	$(BIN)/python examples/demo.py

test: develop
	$(BIN)/python $(PYTEST)

test-slow: develop build/triton $(addprefix build/toolkits/13.,1 2 3 4)
	$(BIN)/python $(PYTEST) -m slow

test-numba: develop
	$(BIN)/python -m pytest -m slow -s tests/sim/test_numba.py

# Triton's kernels, for three architectures, with every check on.
test-triton: develop build/triton
	for capability in 8.0 9.0 12.0; do \
	    CUDA_SIM_CAPABILITY=$$capability $(BIN)/python -m pytest -m slow --cuda-sim-check=all \
	        tests/device/kernels/test_triton.py || exit; \
	done

build/triton: | $(VENV)/ready
	$(PIP) --no-deps --upgrade --target $@.partial triton==3.9.0
	mv $@.partial $@

# Other people's libraries, unmodified, on the simulator: see docs/clients.rst. It needs nvcc, CMake and 6 GB.
CLIENTS := build/clients
test-clients: develop $(CLIENTS)/ready
	$(CLIENTS)/bin/python -m cuda.sim -m pytest $(or $(TESTS),tests/clients)

# It shares the editable install of $(VENV). Installing again would rebuild the tree for the clients' release of CUDA.
# PyCUDA is compiled here, which needs the headers and a driver to link to.
$(CLIENTS)/ready: tests/clients/requirements.txt | develop
	$(PYTHON) -m venv $(CLIENTS)
	rm -rf $(CLIENTS)/lib/python*/site-packages/*cuda_bindings-*
	cp -r $(VENV)/lib/python*/site-packages/*cuda_bindings-* $(CLIENTS)/lib/python*/site-packages
	CXXFLAGS='-O0 -g0' CPATH=$$(echo $(abspath $(VENV))/lib/python*/site-packages/nvidia/cu13/include) \
	    $(BIN)/python -m cuda.sim --exec $(CLIENTS)/bin/python -m pip install --disable-pip-version-check --quiet --requirement $<
	touch $@

# Builds a wheel against another toolkit, or for another Python, and tests it: make test-toolkit CUDA=12.9
CUDA ?= 13.5
OTHER := .venv-$(CUDA)-$(notdir $(PYTHON))
test-toolkit:
	$(PYTHON) -m venv $(OTHER)
	$(OTHER)/bin/python -m pip install --quiet $(BUILD_TOOLS) $$($(PYTHON) -m codegen.release $(CUDA))
	env -u CUDA_PATH -u CUDA_HOME $(OTHER)/bin/python -m pip install --quiet --no-build-isolation '.[dev]'
	env -u CUDA_PATH -u CUDA_HOME $(OTHER)/bin/python $(PYTEST) $(TESTS)

# For a machine with a GPU and no network: it installs nothing, so run `make develop` first, or set VENV.
test-gpu:
	@test -x $(BIN)/python || { echo "$(VENV) is not set up: run make develop, or see docs/gpu-kit.rst." >&2; exit 1; }
	$(BIN)/python -m kit --only tests --only benchmarks --peer $(or $(wildcard $(PEER)),$(PYTHON)) build/gpu-results

# Everything for one visit to such a machine, prebuilt: see docs/gpu-kit.rst.
KIT_PYTHON ?= 3.12
KIT_CUDA ?= 13.0
KIT_PROCESSOR ?= x86_64
KIT_HOST := build/kit-host-$(KIT_PYTHON)-$(KIT_CUDA)
gpu-kit: $(VENV)/ready
	$(BIN)/python -m kit.assemble $(KIT_PROCESSOR) $(KIT_PYTHON) $(KIT_CUDA)

rehearse-gpu-kit: gpu-kit $(KIT_HOST)/ready
	env -u CUDA_PATH -u CUDA_HOME PATH="$(abspath $(KIT_HOST)/bin):$(abspath $(KIT_HOST)/toolkit/nvidia/cu13/bin):$$PATH" \
	    PYTHON=python3 build/gpu-kit/run --rehearse $(KIT_OPTIONS) build/gpu-rehearsal

# Stands in for the GPU's machine: NVIDIA's bindings, the wheels that PyTorch brings, and nvcc in a toolkit of its own.
$(KIT_HOST)/ready: | gpu-kit
	build/platforms/python-x86_64-$(KIT_PYTHON)/bin/python -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'cuda-bindings==$(KIT_CUDA).*' cuda-core==1.2.2 cython numpy pytest \
	    'cuda-toolkit[cudart,nvrtc,nvjitlink]==$(KIT_CUDA).*'
	$(@D)/bin/python -m pip install --quiet --upgrade --target $(@D)/toolkit \
	    'cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]==$(KIT_CUDA).*'
	touch $@

# Portable wheels in dist/, and their tests: see docs/platforms.rst. PLATFORMS names some, as in PLATFORMS=windows.
WHEEL_PYTHON ?= $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2] + sys.abiflags)')
wheels: $(VENV)/ready
	$(BIN)/python -m platforms wheels $(PLATFORMS) --python=$(WHEEL_PYTHON) --cuda=$(CUDA)

test-platforms: develop
	$(BIN)/python -m platforms test $(PLATFORMS)

bench: develop $(PEER)
	$(BIN)/python benchmarks/call_overhead.py $(PEER)
	PYTHONPATH=.:tests $(BIN)/python benchmarks/every_function.py $(PEER)
	PYTHONPATH=.:tests $(BIN)/python benchmarks/plain_modules.py $(PEER)
	$(BIN)/python benchmarks/import_memory.py $(PEER)
	$(BIN)/python benchmarks/launch.py $(PEER)
	$(BIN)/python benchmarks/simulator.py
	CUDA_SIM=1 $(BIN)/python benchmarks/scaling.py

docs: develop
	$(BIN)/python -m sphinx -W --keep-going -q -j $(JOBS) -d build/doctrees docs build/html
	@echo "The manual is at build/html/index.html"

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find cuda_bindings examples -name '*.pyx' -o -name '*.pxi' -o -name '_*.pxd')
	$(BIN)/mypy

report: develop
	$(BIN)/python -m codegen report > headers/api-report.txt.new
	mv headers/api-report.txt.new headers/api-report.txt

# What the tests compare against. Without these they skip, and say why. The driver libraries need micromamba.
references: $(PEER) build/toolkits/12.9 build/toolkits/13.0 build/driver build/driver-12.9

$(PEER):
	$(PYTHON) -m venv build/peer
	$(PEER) -m pip install --quiet cuda-bindings==13.5.1 cuda-core==1.3.1 numpy \
	    'cuda-toolkit[cudart,nvrtc,nvjitlink,nvvm]==13.5.*' || { rm -rf build/peer; exit 1; }

build/toolkits/%: | $(VENV)/ready
	$(PIP) --no-deps --upgrade --target $@.partial $$($(PYTHON) -m codegen.release $*)
	mv $@.partial $@

build/driver:
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge cuda-compat=13.2.0

build/driver-12.9:
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge cuda-compat=12.9.1

install: $(VENV)/ready
	$(PIP) --no-build-isolation --editable '.[all]'

develop: $(VENV)/ready
	$(PIP) --no-build-isolation --editable '.[dev]'

$(VENV)/ready: codegen/release.py
	$(PYTHON) -m venv $(VENV)
	$(PIP) $(BUILD_TOOLS) $(if $(CUDA_PATH)$(CUDA_HOME),,$$($(PYTHON) -m codegen.release))
	touch $@

clean:
	rm -rf build .venv .venv-*
