# The tests under other launchers, and of the `mpi` feature.

PACKAGES += mpich libmpich-dev openmpi-bin libopenmpi-dev libclang-dev

.PHONY: test-mpi
test: test-mpi

test-mpi: packages
	scripts/hide-kallsyms.sh scripts/test-mpi.sh
