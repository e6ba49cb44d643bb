# The library itself needs only `cargo build`. The system packages are for tests and benchmarks.

CARGO ?= cargo
PACKAGES := libfabric1

.PHONY: all test test-rust packages lint

all:
	$(CARGO) build --release

# Each file in scripts/ that ends in .mk adds to PACKAGES and to the prerequisites of `test`.
test: test-rust

test-rust: packages
	scripts/hide-kallsyms.sh $(CARGO) test --workspace --features rayon

packages:
	@scripts/install-packages.sh $(PACKAGES)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --features rayon -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --workspace --no-deps --features rayon
	git ls-files '*.sh' .ci/run | xargs shellcheck

include $(wildcard capi/install.mk scripts/*.mk)
