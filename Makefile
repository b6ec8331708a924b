# Everything is installed into .venv and built under build/.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

CXX_FILES = $(shell git ls-files '*.cc' '*.h')
WITHOUT_PANDAS := $(wildcard $(addprefix tests/python/test_,gpus.py runtime*.py storage*.py *_s3.py \
	*resume*.py dealing.py shuffle_stream.py sort.py limits.py retries.py soak.py tight_machines.py \
	cluster_*.py train_failures.py write_killed.py write_safety.py))
PYTEST := $(VENV)/bin/pytest --numprocesses 2 --dist loadfile
BUILD_REQUIRES := import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")

.PHONY: demo test test-examples test-conda soak build extras test-pandas2 lint tidy format sanitize clean

demo: build
	$(VENV)/bin/python examples/train_digits.py

test: build test-examples
	$(VENV)/bin/ctest --test-dir build/release --output-on-failure
	$(PYTEST)

# Usage: $(call examples,BUILD_FOLDER,OPTIONS)
define examples
	$(VENV)/bin/cmake -S examples/cpp -B $1 -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON $2
	$(VENV)/bin/cmake --build $1
	$(VENV)/bin/ctest --test-dir $1 --output-on-failure
endef

test-examples: build
	$(call examples,build/examples,-Dheadrace_DIR="$$($(VENV)/bin/headrace --cmake-dir)")

# The C++ library as one builds it with no Python. It needs micromamba, and is not optimised.
CONDA := $(CURDIR)/build/conda
test-conda: $(VENV)/ready
	test -e $(CONDA)/arrow/lib/libparquet.so || \
		micromamba create -q -y -p $(CONDA)/arrow -c conda-forge libarrow-compute libparquet
	$(VENV)/bin/cmake -S . -B $(CONDA)/build -G Ninja -DCMAKE_PREFIX_PATH=$(CONDA)/arrow \
		-DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON
	$(VENV)/bin/cmake --build $(CONDA)/build --target headrace
	$(VENV)/bin/cmake --install $(CONDA)/build --prefix $(CONDA)/installed
	$(call examples,$(CONDA)/examples,-DCMAKE_BUILD_TYPE=None -Dheadrace_ROOT=$(CONDA)/installed \
		-DCMAKE_PREFIX_PATH=$(CONDA)/arrow)

# ARGS='--seconds 60 --seed 7' changes it.
soak: build
	$(VENV)/bin/python tests/python/soak.py $(ARGS)

# A unit for each folder halves a first build. UNITY=OFF is quicker after a small change.
UNITY ?= ON
build: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --no-build-isolation -Cbuild-dir=build/release \
		-Ccmake.define.CMAKE_UNITY_BUILD=$(UNITY) \
		-Ccmake.define.HEADRACE_TESTS=ON -Ccmake.define.HEADRACE_STRICT=$(if $(CI),ON,OFF) .

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'
	$(VENV)/bin/python -c '$(BUILD_REQUIRES)' > $(VENV)/build-requires.txt
	$(VENV)/bin/pip install --quiet -r $(VENV)/build-requires.txt --group build --group test
	touch $@

# What `make test` leaves out for its size. MinIO needs micromamba.
extras: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --group large
	test -e build/minio/bin/minio || \
		micromamba create -q -y -p $(CURDIR)/build/minio -c conda-forge minio-server
	ln -sf $(CURDIR)/build/minio/bin/minio $(VENV)/bin/minio

$(VENV)/lint-ready: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --group lint
	touch $@

test-pandas2: build
	$(VENV)/bin/pip install --quiet --upgrade --no-deps --target build/pandas2 'pandas<3' pytz
	PYTHONPATH=$(CURDIR)/build/pandas2 $(PYTEST) $(addprefix --ignore=,$(WITHOUT_PANDAS))

lint: $(VENV)/lint-ready
	$(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

# BASE=REVISION limits it to what has changed since.
tidy: test-examples $(VENV)/lint-ready
	$(VENV)/bin/cmake -S . -B build/tidy -G Ninja -DHEADRACE_PYTHON=ON -DHEADRACE_TESTS=ON \
		-DHEADRACE_BENCHMARKS=ON -DPython_EXECUTABLE=$(VENV)/bin/python
	.ci/tidy $(BASE)

format: $(VENV)/lint-ready
	$(VENV)/bin/clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format

# ARGS goes to `python -m benchmarks`: make bench ARGS='--jobs row_map --rounds 5'
.PHONY: bench bench-quick bench-cluster bench-tune bench-micro bench-setup
PEERS := build/bench/peers

bench: bench-setup bench-micro
	$(VENV)/bin/python -m benchmarks run --checks $(ARGS)

bench-quick: bench-setup
	$(VENV)/bin/python -m benchmarks run --scale 0.02 --rounds 1 --out build/bench/quick \
		--engines headrace headrace-cpp ray daft dataloader spdl polars floor floor-cpp $(ARGS)

bench-cluster: bench-setup
	$(VENV)/bin/python -m benchmarks.cluster $(ARGS)

bench-tune: bench-setup
	$(VENV)/bin/python -m benchmarks tune $(ARGS)

bench-micro: build
	$(VENV)/bin/cmake build/release -DHEADRACE_BENCHMARKS=ON
	$(VENV)/bin/cmake --build build/release --target micro_benchmarks
	build/release/benchmarks/cpp/micro_benchmarks --benchmark_repetitions=3 \
		--benchmark_report_aggregates_only --benchmark_min_time=0.2 \
		--benchmark_out=build/release/micro_benchmarks.json

bench-setup: build $(PEERS)/ready
	$(VENV)/bin/pip install --quiet --group bench
	$(VENV)/bin/cmake build/release -DHEADRACE_BENCHMARKS=ON
	$(VENV)/bin/cmake --build build/release --target cpp_ingest

# A peer that cannot be installed is listed as such in the report, and tried again the next time.
$(PEERS)/ready: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet 'pip>=25.1'
	whole=true; for peer in base ray daft polars spdl torch; do \
		$(PEERS)/bin/python -m pip install --quiet --group peer-$$peer || whole=false; \
	done; if $$whole; then touch $@; fi

sanitize: sanitize-asan sanitize-tsan
sanitize-asan: SANITIZERS := address,undefined
sanitize-tsan: SANITIZERS := thread
# `make test` runs all the seeds of the simulation.
sanitize-asan: export HEADRACE_SIMULATIONS ?= 600
# The simulation has one thread, so more seeds could show no race.
sanitize-tsan: export HEADRACE_SIMULATIONS ?= 400

# Compiling takes most of the time, and a quarter less with ASan's checks as calls.
sanitize-asan: OPTIMISE := -Og --param=asan-instrumentation-with-call-threshold=0
sanitize-tsan: OPTIMISE := -O1

sanitize-%: $(VENV)/ready
	$(VENV)/bin/cmake -S . -B build/$* -G Ninja -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_FLAGS='$(OPTIMISE) -g1' -DHEADRACE_TESTS=ON -DCMAKE_UNITY_BUILD=ON \
		-DHEADRACE_SANITIZE=$(SANITIZERS) -DPython_EXECUTABLE=$(VENV)/bin/python
	$(VENV)/bin/cmake --build build/$*
	$(VENV)/bin/ctest --test-dir build/$* --output-on-failure

# Each target runs for FUZZ_SECONDS, and leaves its corpus and any finding in build/fuzz.
.PHONY: fuzz fuzz-setup
FUZZ_SECONDS ?= 300
FUZZ_CXX ?= clang++
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=build/fuzz/$*- \
	build/fuzz/corpus/$*

fuzz: $(addprefix fuzz-,messages tensor_types ragged_tensors run_record)

fuzz-setup: build
	$(VENV)/bin/pip install --quiet --group fuzz
	$(VENV)/bin/cmake -S . -B build/fuzz -G Ninja -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_COMPILER=$(FUZZ_CXX) -DCMAKE_CXX_FLAGS='-O1 -g1' -DHEADRACE_PYTHON=OFF \
		-DHEADRACE_FUZZ=ON -DHEADRACE_SANITIZE=address,undefined \
		-DPython_EXECUTABLE=$(VENV)/bin/python
	$(VENV)/bin/cmake --build build/fuzz --target fuzz_messages fuzz_tensor_types
	mkdir -p build/fuzz/corpus/run_record
	cp tests/python/fixtures/run_v1/headrace_run.json build/fuzz/corpus/run_record

fuzz-%: fuzz-setup
	mkdir -p build/fuzz/corpus/$*
	$(if $(wildcard tests/fuzz/$*.py),$(VENV)/bin/python tests/fuzz/$*.py,build/fuzz/tests/fuzz/fuzz_$*) \
		$(FUZZ_OPTIONS)

clean:
	rm -rf build $(VENV)
