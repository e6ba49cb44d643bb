# What the tests of the C interface build and run their programs with.
PACKAGES += gcc g++ clang binutils lld cmake pkg-config mpich libmpich-dev openmpi-bin libopenmpi-dev
PACKAGES += valgrind libclang-rt-dev

.PHONY: lint-c
lint: lint-c
lint-c:
	shellcheck capi/bin/oshcc
