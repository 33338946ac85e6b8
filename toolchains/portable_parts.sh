#!/bin/sh
# Fetches into the folder $1 what the compiler's wheel is made of. Libraries and tools come from conda-forge, which builds
# them for an old glibc, and QEMU from Debian, which links it statically.
set -eu
# shellcheck source=toolchains/debian.sh
. "$(dirname "$0")/debian.sh"

OLDEST_GLIBC=2.28

rm -rf "$1"
mkdir -p "$1"
out=$(cd "$1" && pwd)
echo "hone set-up: fetching LLVM and XGBoost from conda-forge, and QEMU from Debian $DEBIAN_RELEASE"

# The pin picks the libxml2 that does without ICU's 30 MB.
mkdir -p "$out/conda/conda-meta"
: >"$out/conda/conda-meta/history"
echo 'icu <0.0a0' >"$out/conda/conda-meta/pinned"
CONDA_PKGS_DIRS=$out/packages "$MICROMAMBA" install --quiet --yes --root-prefix "$out/mamba" --prefix "$out/conda" \
    --override-channels --channel conda-forge "sysroot_linux-$(uname -m | sed 's/^x86_64$/64/')=$OLDEST_GLIBC" \
    lld=19 llvm-tools-19 'libxgboost=3.*=cpu*' jansson libzip zlib 'libxml2>=2.15'
echo $OLDEST_GLIBC >"$out/glibc"

debian_open "$out/apt" "$(dpkg --print-architecture)"
debian_unpack "$out/debian" qemu-user
rm -rf "$out/apt" "$out/mamba"
