# `make bench`: symheap beside Open MPI. docs/performance.md has the method and the results.

.PHONY: bench
bench:
	@scripts/install-packages.sh libfabric1 openmpi-bin libopenmpi-dev iproute2 gcc
	benches/compare.sh
