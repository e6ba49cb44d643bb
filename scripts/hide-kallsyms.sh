#!/bin/sh
# Runs a command with an empty /proc/kallsyms, in a mount namespace of its own if this user may have one.
#
# Whichever provider is wanted, libfabric's `verbs` reads that file twice in each process, to learn
# whether the kernel lets a NIC reach GPU memory. That is most of the time that a short test takes.
set -eu
hide='mount --bind /dev/null /proc/kallsyms && exec "$@"'
if unshare --mount sh -c "$hide" sh true 2>/dev/null; then
    exec unshare --mount sh -c "$hide" sh "$@"
fi
exec "$@"
