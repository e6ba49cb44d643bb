# The library itself needs only `cargo build`. The system packages are for tests and benchmarks.

CARGO ?= cargo
PACKAGES := libfabric1 python3-numpy gdb
# Every feature that needs nothing but Rust to build.
FEATURES := rayon,ndarray,serde,cuda,rustfft

.PHONY: all test test-rust packages lint

all:
	$(CARGO) build --release

# Each file in scripts/ that ends in .mk adds to PACKAGES and to the prerequisites of `test`.
test: test-rust

test-rust: packages
	scripts/hide-kallsyms.sh $(CARGO) test --workspace --features $(FEATURES)

packages:
	@scripts/install-packages.sh $(PACKAGES)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --features $(FEATURES) -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --workspace --no-deps --features $(FEATURES)
	git ls-files '*.sh' .ci/run | xargs shellcheck

include $(wildcard capi/install.mk scripts/*.mk)
