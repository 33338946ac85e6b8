#!/bin/sh
# Fetches a musl sysroot for each agent architecture, and the sources of mbedTLS and nanopb, into the folder $1.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

rm -rf "$1"
mkdir -p "$1/downloads"
out=$(cd "$1" && pwd)
echo "hone set-up: fetching sysroots from Debian $DEBIAN_RELEASE"
need patch
debian_open "$out/downloads/apt" amd64,arm64,armhf,source
cd "$out/downloads"

# fetch_sysroot NAME DEBIAN_ARCH GNU_TRIPLET MUSL_TRIPLET BUILTINS_ARCH
fetch_sysroot() {
    mkdir -p "$out/$1/include" "$out/$1/lib"
    debian_unpack "$1/root" "musl-dev:$2" linux-libc-dev "libffi-dev:$2" "libclang-rt-19-dev:$2"
    usr=$1/root/usr
    cp -RL "$usr/include/$4/." "$usr/include/$3/." "$usr/include/linux" "$usr/include/asm-generic" "$out/$1/include"
    for file in crt1.o crti.o crtn.o libc.a; do
        cp "$usr/lib/$4/$file" "$out/$1/lib"
    done
    cp "$usr/lib/$3/libffi.a" "$out/$1/lib"
    cp "$(find "$usr/lib" -type f -name "libclang_rt.builtins-$5.a" | head -n 1)" "$out/$1/lib/libbuiltins.a"
}

# With Debian's patches, which is how a security update may come.
fetch_source() {
    debian_apt source --download-only "$1" >/dev/null
    mkdir "$out/$1"
    tar -xf "$(find . -maxdepth 1 -name "$1_*.orig.tar.*" ! -name '*.asc')" -C "$out/$1" --strip-components=1
    tar -xf "$1"_*.debian.tar.* -C "$out/$1"
    patches=$out/$1/debian/patches
    [ -f "$patches/series" ] || return 0
    sed '/^#/d; /^$/d' "$patches/series" | while read -r name _; do
        patch --silent -p1 -d "$out/$1" -i "$patches/$name"
    done
}

fetch_sysroot x86_64 amd64 x86_64-linux-gnu x86_64-linux-musl x86_64
fetch_sysroot aarch64 arm64 aarch64-linux-gnu aarch64-linux-musl aarch64
fetch_sysroot armv7 armhf arm-linux-gnueabihf arm-linux-musleabihf armhf
fetch_source mbedtls
fetch_source nanopb
# The notices of all that is linked into the agents, or shipped in the sysroots.
debian_unpack x86_64/root musl:amd64 libffi8:amd64
mkdir "$out/notices"
for pair in musl:musl libffi8:libffi libclang-rt-19-dev:compiler-rt linux-libc-dev:linux-headers; do
    cp "x86_64/root/usr/share/doc/${pair%:*}/copyright" "$out/notices/${pair#*:}"
done
cp "$out/mbedtls/LICENSE" "$out/notices/mbedtls"
cp "$out/nanopb/LICENSE.txt" "$out/notices/nanopb"
cd "$out"
rm -rf downloads
