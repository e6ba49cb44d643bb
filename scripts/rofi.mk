# ROFI's interface, as a part of `make install`. BUILT and DEST come from capi/install.mk.

.PHONY: install-rofi

install: install-rofi

install-rofi: export BUILT = $(built)
install-rofi: export TARGET_DIR = $(CARGO_TARGET_DIR)
install-rofi: c-build
	$(CARGO) build --profile $(PROFILE) --target-dir "$$TARGET_DIR" -p symheap-capi -p symheap-rofi
	install -d "$${DEST:?run make install}/include" "$$DEST/lib"
	install -C -m 644 rofi/include/rofi.h "$$DEST/include"
	install -C "$$BUILT/librofi.so" "$$DEST/lib/librofi.so.0"
	ln -sf librofi.so.0 "$$DEST/lib/librofi.so"
	install -C -m 644 "$$BUILT/librofi.a" "$$DEST/lib"
