VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
DATA ?= ../shared/data
BIN := .venv/bin
LOCK := deploy/requirements.lock
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint $(LOCK)
# Compiling all that is installed takes minutes. This compiles what the commands and the worker import.
COMPILE := PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import numpy.ma, stream.cli, stream.worker.faust_support'

.PHONY: demo stack test lint faults limits accuracy variants dialogue starter docs dashboards lock \
	bench bench-scale bench-swap bench-dialogue bench-gpu bench-precision bench-f1 bench-drift bench-monitoring

demo: .venv/demo.ok  ## The real worker on embedded servers.
	@$(BIN)/python -m stream.demo

test: .venv/dev.ok  ## On real servers where java, mvn, redis-server and prometheus are installed.
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 4 --dist loadgroup

stack: .venv/demo.ok  ## Kafka, Redis, workers, simulated traffic and Prometheus as local processes, until Ctrl-C.
	@$(BIN)/python -m deploy.local $(OPTIONS)

lint: .venv/dev.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

faults: .venv/dev.ok  ## The long fault run, about 40 minutes. It and limits need Linux, java, mvn and redis-server.
	$(BIN)/python -m tests.faults $(OPTIONS)

limits: .venv/dev.ok  ## Overload, a million devices, large events and a day's backlog.
	$(BIN)/python -m pytest tests/benchmarks/limits.py

accuracy: .venv/dev.ok  ## Compares the worker with predict, then scores the default model on $(DATA).
	$(BIN)/python -m pytest tests/benchmarks/agreement.py --data $(DATA)
	$(BIN)/python -m tests.benchmarks.accuracy $(DATA) $(SETS)

variants: .venv/dev.ok  ## The paper's table, on $(DATA)/sgd-screens.
	$(BIN)/deixis compare --train $(DATA)/sgd-screens/train.jsonl.gz --test $(DATA)/sgd-screens/dev.jsonl.gz \
		--vectors $(DATA)/vectors/en-300d-60k.bin.gz --seeds 1

dialogue: .venv/dev.ok  ## The dialogue variants on $(DATA)/sgd-turns; then Sim, DSTC2 and generated speech.
	$(BIN)/deixis compare --train $(DATA)/sgd-turns/train.jsonl.gz --test $(DATA)/sgd-turns/dev.jsonl.gz \
		--vectors $(DATA)/vectors/en-300d-60k.bin.gz --seeds 1
	$(BIN)/python -m tests.benchmarks.dialogue $(DATA)

starter: .venv/dev.ok  ## Rebuilds the starter model from $(DATA).
	$(BIN)/python -m models.starter.build $(DATA)

bench: .venv/dev.ok .venv/quix  ## Beside plain Faust and Quix Streams. It and bench-scale need java, mvn and redis-server.
	$(BIN)/python -m tests.benchmarks.peers $(PLOT)

bench-scale: .venv/dev.ok  ## Ten times the devices, items, words and partitions; and a million lines.
	$(BIN)/python -m pytest tests/benchmarks/scale.py

bench-swap: .venv/dev.ok  ## The pause when a worker under load changes its model. Needs java, mvn and redis-server.
	$(BIN)/python -m pytest tests/benchmarks/swap.py

bench-dialogue: .venv/dev.ok  ## A worker with and without prompts. Needs Linux, java, mvn and redis-server.
	$(BIN)/python -m pytest tests/benchmarks/throughput.py --data $(DATA)

bench-gpu: .venv/dev.ok  ## Beside cuDNN, and beside the CPU.
	$(BIN)/python -m tests.benchmarks.gpu $(EXAMPLES)

bench-precision: .venv/dev.ok  ## F1 on the CPU and on any GPU, beside torch at single precision.
	$(BIN)/python -m tests.benchmarks.precision $(DATA)

bench-f1: .venv/dev.ok  ## How far live F1 strays from the truth, beside uniform sampling.
	$(BIN)/python -m tests.benchmarks.f1 $(DATA)

bench-drift: .venv/dev.ok .venv/peers/evidently  ## Beside Evidently, in about 15 minutes.
	DO_NOT_TRACK=1 OMP_NUM_THREADS=1 PYTHONPATH=.venv/peers $(BIN)/python -m tests.benchmarks.drift $(DATA)

bench-monitoring: .venv/dev.ok  ## A worker with and without monitoring. Needs Linux, java, mvn and redis-server.
	$(BIN)/python -m pytest tests/benchmarks/monitoring.py --data $(DATA)

docs: .venv/dev.ok  ## Rewrites the tables of settings and metrics, and docs/schemas.
	$(BIN)/python -m docs.generate

dashboards: .venv/dev.ok  ## Rewrites deploy/grafana/dashboards.
	$(BIN)/python -m deploy.grafana

lock: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $(VERSION) --upgrade \
		--no-emit-package gensim --quiet --no-annotate --custom-compile-command 'make lock' --output-file $(LOCK)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' \
		|| { echo "deixis needs Python $(VERSION): install it, or name it with make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv .venv

# Apart from the rest, so that its many dependencies change no test. It does not import with pandas 3.1.
.venv/peers/evidently: | $(BIN)/python
	$(INSTALL) --target .venv/peers evidently==0.7.23 'pandas<3'

# It needs other versions of some libraries than the lock has.
.venv/quix: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --target $@ quixstreams==3.28.1

.venv/demo.ok: pyproject.toml $(LOCK) | $(BIN)/python
	@echo "Installing into .venv ..."
	@$(INSTALL) --editable '.[demo]'
	@$(COMPILE)
	@touch $@

.venv/dev.ok: pyproject.toml $(LOCK) | $(BIN)/python
	@echo "Installing into .venv, with torch ..."
	@$(INSTALL) --editable '.[demo,dev,gpu,train]'
	@$(COMPILE)
	@touch $@ .venv/demo.ok
