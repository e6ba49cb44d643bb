# The tests on `verbs`, in an emulated machine with Soft-RoCE. `make test` runs a part of them.

PACKAGES += qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers gcc

.PHONY: test-rdma test-rdma-brief
test: test-rdma-brief

test-rdma: packages
	CARGO='$(CARGO)' scripts/rdma.sh --all

test-rdma-brief: packages
	CARGO='$(CARGO)' scripts/rdma.sh

.PHONY: lint-rdma
lint: lint-rdma
lint-rdma:
	shellcheck scripts/rdma-guest
