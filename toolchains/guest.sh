#!/bin/sh
# Fetches into the folder $1 the arm64 programs that tests run under QEMU: a small Debian with systemd, iw, and Python.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

rm -rf "$1"
echo "hone set-up: fetching an arm64 system from Debian $DEBIAN_RELEASE"
debian_open "$1/apt" arm64
# unpack_with_dependencies FOLDER PACKAGE...
unpack_with_dependencies() {
    folder=$1
    shift
    # shellcheck disable=SC2046 # a list of words
    debian_unpack "$folder" $(debian_apt --simulate --no-install-recommends install "$@" | sed -n 's/^Inst \([^ ]*\).*/\1/p')
    rm -rf "$folder/usr/share/doc" "$folder/usr/share/locale" "$folder/usr/share/man" "$folder"/usr/lib/*/gconv
}

unpack_with_dependencies "$1/system" systemd dash coreutils findutils grep sed passwd base-passwd
unpack_with_dependencies "$1/python" python3 python3-numpy python3-pil
ln -s usr/lib "$1/python/lib"
debian_unpack "$1/tools" iw
rm -rf "$1/apt"
