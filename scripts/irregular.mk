.PHONY: bench-irregular

bench-irregular:
	@scripts/install-packages.sh libfabric1 openmpi-bin libopenmpi-dev
	$(CARGO) build --release --example histogram --example index_gather --example irregular_rates
	@benches/irregular/compare.sh
