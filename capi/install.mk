# `make install PREFIX=DIR`: the command, the C libraries, their headers and the compiler wrappers.
# Nothing installed names the checkout or DIR, so the tree can be moved.

PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# The Cargo profile to install.
PROFILE ?= installed

built := $(CARGO_TARGET_DIR)$(CARGO_BUILD_TARGET:%=/%)/$(patsubst dev,debug,$(PROFILE))
staged := $(built)/c
version := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
soname := libsymheap.so.0

# Paths reach the recipes through the environment, so that the shell does not interpret them.
install c-build: export BUILT = $(built)
install c-build: export TARGET_DIR = $(CARGO_TARGET_DIR)
install c-build: export STAGED = $(staged)
install: export DEST = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

.PHONY: install c-build

c-build:
	$(CARGO) build --profile $(PROFILE) --target-dir "$$TARGET_DIR" \
	    -p symheap -p symheap-capi -p symheap-capi-generate
	"$$BUILT/symheap-headers" "$$STAGED/include"
	for file in symheap.pc symheap-config.cmake symheap-config-version.cmake; do \
	    sed 's/@VERSION@/$(version)/; s/@SONAME@/$(soname)/' "capi/share/$$file.in" > "$$STAGED/$$file" || exit; \
	done
	[ "$$STAGED/$(soname)" -nt "$$BUILT/libsymheap_capi.a" ] && \
	[ "$$STAGED/$(soname)" -nt capi/share/symheap.map ] || \
	$(CC) $(LDFLAGS) -shared -o "$$STAGED/$(soname)" -Wl,-soname,$(soname) \
	    -Wl,--version-script=capi/share/symheap.map -Wl,--gc-sections,--strip-debug \
	    -Wl,-z,defs,-z,relro,-z,now,-z,nodelete,-z,noexecstack \
	    -Wl,--whole-archive "$$BUILT/libsymheap_capi.a" -Wl,--no-whole-archive -pthread -ldl -lm -lrt
	[ "$$STAGED/symheap-sanitizers.o" -nt capi/share/sanitizers.c ] || \
	$(CC) -c -fPIC -o "$$STAGED/symheap-sanitizers.o" capi/share/sanitizers.c

install: c-build
	install -d "$$DEST/bin" "$$DEST/include/mpp" "$$DEST/lib/pkgconfig" "$$DEST/lib/cmake/symheap"
	install -C "$$BUILT/symheap" capi/bin/oshcc "$$DEST/bin"
	ln -sf symheap "$$DEST/bin/oshrun"
	ln -sf oshcc "$$DEST/bin/oshc++"
	ln -sf oshcc "$$DEST/bin/oshcxx"
	install -C -m 644 "$$STAGED"/include/*.h src/cuda/kernels/symheap.cuh "$$DEST/include"
	install -C -m 644 "$$STAGED"/include/mpp/*.h "$$DEST/include/mpp"
	install -C "$$STAGED/$(soname)" "$$DEST/lib"
	ln -sf $(soname) "$$DEST/lib/libsymheap.so"
	install -C -m 644 "$$BUILT/libsymheap_capi.a" "$$DEST/lib/libsymheap.a"
	install -C -m 644 "$$STAGED/symheap-sanitizers.o" "$$DEST/lib"
	install -C -m 644 "$$STAGED/symheap.pc" "$$DEST/lib/pkgconfig"
	install -C -m 644 "$$STAGED"/*.cmake "$$DEST/lib/cmake/symheap"
