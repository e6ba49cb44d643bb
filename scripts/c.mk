# What the tests of the C interface build and run their programs with.
PACKAGES += gcc g++ clang cmake pkg-config mpich libmpich-dev openmpi-bin libopenmpi-dev
