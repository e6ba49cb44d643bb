# The tests on hosts that are network namespaces, and on each libfabric provider.

PACKAGES += iproute2 nftables mpich vde-switch vde-wirefilter

.PHONY: test-providers
test: test-providers

test-providers: packages
	CARGO='$(CARGO)' scripts/hide-kallsyms.sh scripts/providers.sh
