#!/bin/sh
# Fetches into the folder $1 the C libraries that a built library must load on, beside the host's: the oldest glibc
# that hone supports, and musl. Each folder holds all three architectures.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

OLDEST_RELEASE=bullseye

rm -rf "$1"
echo "hone set-up: fetching glibc from Debian $OLDEST_RELEASE, and musl from $DEBIAN_RELEASE"
debian_open "$1/apt" amd64,arm64,armhf '' "$OLDEST_RELEASE"
for arch in amd64 arm64 armhf; do
    debian_unpack "$1/glibc" "libc6:$arch/$OLDEST_RELEASE" "libc6-dev:$arch/$OLDEST_RELEASE"
    debian_unpack "$1/musl" "musl:$arch" "musl-dev:$arch"
done
rm -rf "$1/apt"

# An absolute link would lead to the host's own files.
for root in "$1/glibc" "$1/musl"; do
    find "$root" -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
done
