#!/bin/sh
# Installs those of the named Debian packages that are missing, and says so.
set -eu
if ! command -v dpkg-query >/dev/null; then
    echo "This system has no dpkg; install the equivalents of these yourself: $*" >&2
    exit 0
fi
for package in "$@"; do
    shift
    if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
        set -- "$@" "$package"
    fi
done
[ $# -gt 0 ] || exit 0
echo "Installing missing system packages with apt-get: $*"
as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}
as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
