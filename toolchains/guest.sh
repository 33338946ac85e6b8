#!/bin/sh
# Fetches into the folder $1 what tests under qemu-system add to an image: a small Debian with systemd, and iw.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

rm -rf "$1"
echo "hone set-up: fetching an arm64 system from Debian $DEBIAN_RELEASE"
debian_open "$1/apt" arm64
system='systemd dash coreutils findutils grep sed passwd base-passwd'
# shellcheck disable=SC2046,SC2086 # lists of words
debian_unpack "$1/system" $(debian_apt --simulate --no-install-recommends install $system | sed -n 's/^Inst \([^ ]*\).*/\1/p')
debian_unpack "$1/tools" iw
rm -rf "$1/apt" "$1/system/usr/share/doc" "$1/system/usr/share/locale" "$1/system/usr/share/man" "$1"/system/usr/lib/*/gconv
