# `make test-gpu` and `make bench-gpu` need a GPU. `make gpu-kit` builds the same for another machine.

GPU_KIT ?= $(CARGO_TARGET_DIR)/gpu-kit
export GPU_KIT

.PHONY: gpu-kit test-gpu bench-gpu

gpu-kit:
	@scripts/install-packages.sh libfabric1 gcc binutils
	CARGO='$(CARGO)' scripts/gpu-kit.sh "$$GPU_KIT"

test-gpu: gpu-kit
	"$$GPU_KIT/run"

bench-gpu: gpu-kit
	"$$GPU_KIT/run" bench
