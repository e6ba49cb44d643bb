# `make bench-growth [FILTER=WORD]`: allocation, teams, contexts and message matching at n and 10 n.

.PHONY: bench-growth

bench-growth: export BENCH_PREFIX = $(CARGO_TARGET_DIR)/bench-prefix
bench-growth:
	@scripts/install-packages.sh libfabric1 gcc
	$(MAKE) install DESTDIR= PREFIX="$$BENCH_PREFIX"
	"$$BENCH_PREFIX/bin/oshcc" -O2 benches/growth.c -o "$$BENCH_PREFIX/growth"
	$(CARGO) bench --bench growth -- --c "$$BENCH_PREFIX/growth" "$$FILTER"
