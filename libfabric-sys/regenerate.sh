#!/bin/sh
# Rewrites src/bindings.rs from the libfabric 1.17 headers (Debian 12: libfabric-dev, bindgen).
set -eu
cd "$(dirname "$0")"
header=$(mktemp --suffix .h)
trap 'rm -f "$header"' EXIT
for name in fabric fi_domain fi_endpoint fi_cm fi_rma fi_tagged fi_atomic fi_errno; do
    echo "#include <rdma/$name.h>"
done >"$header"
bindgen "$header" -o src/bindings.rs \
    --no-doc-comments --no-layout-tests --no-derive-debug --with-derive-default \
    --no-prepend-enum-name --size_t-is-usize --ignore-functions --ctypes-prefix ::core::ffi \
    --allowlist-type 'fi_info|fid_(fabric|domain|ep|av|cq|mr)|fi_(cq_msg_entry|context2|mr_raw_attr|mr_map_raw)' \
    --allowlist-var 'FI_[A-Z0-9_]+'
rustfmt --edition 2024 src/bindings.rs
