# `make test-arm`: the tests on one host, built for aarch64 and run under an emulator.

.PHONY: test-arm

test-arm:
	@scripts/install-packages.sh qemu-user-static gcc-aarch64-linux-gnu g++-aarch64-linux-gnu \
		libc6-dev-arm64-cross lld python3-numpy
	scripts/arm.sh
