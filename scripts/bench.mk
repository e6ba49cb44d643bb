# `make bench [QUICK=1]`: symheap beside Open MPI. docs/performance.md has the method and the results,
# and `python3 benches/compare` lists the variables.

.PHONY: bench bench-messages bench-irregular bench-values bench-arrays bench-packages

# A regular expression keeps its dollar signs.
override CELLS := $(value CELLS)
export CELLS

bench: bench-packages
	@python3 benches/compare sweep

bench-messages bench-irregular bench-values: bench-%: bench-packages
	@python3 benches/compare $*

bench-arrays: bench-packages
	@scripts/install-packages.sh libglobalarrays-dev libarmci-mpi-dev libscalapack-openmpi-dev \
		liblapack-dev gfortran
	@python3 benches/compare arrays

bench-packages:
	@scripts/install-packages.sh libfabric1 openmpi-bin libopenmpi-dev iproute2 gcc python3
