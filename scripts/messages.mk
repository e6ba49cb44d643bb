# Send and receive beside Open MPI's, and rofi_alloc beside a barrier.

.PHONY: bench-messages

bench-messages: export BENCH_PREFIX = $(CARGO_TARGET_DIR)/bench-prefix
bench-messages:
	@scripts/install-packages.sh libfabric1 openmpi-bin libopenmpi-dev
	$(MAKE) install DESTDIR= PREFIX="$$BENCH_PREFIX"
	benches/messages.sh "$$BENCH_PREFIX"
