.PHONY: run test bench lint format schema build node-sdk

# Serves the demo. DEMO_HOME and LISTEN choose another folder and address.
run: build
	@exec examples/demo/serve.sh

test: build node-sdk .venv/installed
	cargo test --workspace --locked
	.venv/bin/pytest -q sdk-python
	npm test

bench:
	cargo build --workspace --locked --release
	$(or $(CARGO_TARGET_DIR),target)/release/bench $(BENCH)

lint: node-sdk .venv/installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	npm run lint
	npm run typecheck

format: .venv/installed
	cargo fmt --all
	.venv/bin/ruff format

# Writes protocol/schema.json from the types.
schema:
	UPDATE_SCHEMA=1 cargo test --workspace --lib schema

build:
	cargo build --workspace --locked

node-sdk: node_modules/.package-lock.json
	npm run build

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

.venv/installed: requirements-dev.txt
	python3 -m venv .venv
	.venv/bin/pip install --quiet -r requirements-dev.txt
	touch $@
