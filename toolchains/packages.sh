#!/bin/sh
# Installs the distribution packages that a goal needs and this machine lacks.
# Usage: packages.sh GOAL...   or, to print all that a goal needs on an architecture: packages.sh --list ARCH GOAL...
set -eu

has_own_xgboost() {
    [ -z "$lists" ] && { [ -n "${XGBOOST_ROOT:-}" ] || pkg-config --exists xgboost 2>/dev/null; }
}

packages_for() {
    case $1 in
    build)
        [ -n "${LLVM_CONFIG:-}" ] || echo clang-19 lld-19 llvm-19 llvm-19-dev
        has_own_xgboost || echo libxgboost-dev
        echo libc6-dev libjansson-dev libzip-dev zlib1g-dev nanopb \
            protobuf-compiler python3-protobuf qemu-user debian-archive-keyring python-apt-common xz-utils bzip2 \
            patch device-tree-compiler
        ;;
    test)
        echo libclang-rt-19-dev libcmocka-dev python3-pytest python3-pytest-xdist python3-numpy python3-onnx python3-psutil gcc \
            gcc-arm-linux-gnueabihf libc6-dev-armhf-cross iproute2 python3-zeroconf cmake pkgconf
        [ "$arch" = arm64 ] || echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross
        ;;
    bench) echo python3-venv time espeak-ng ;;
    lint) echo clang-format-19 clang-tidy-19 shellcheck python3-venv ;;
    ci) echo libonnx-testdata python3-pil qemu-system-arm cpio mtools dosfstools dnsmasq-base ;;
    browser) echo chromium fonts-dejavu-core ;;
    deb) echo dpkg-dev ;;
    wheel) echo binutils python3-pip python3-setuptools python3-wheel python3-venv git ;;
    fresh) echo debootstrap git ;;
    rack) echo iproute2 openssh-server openssh-client sudo systemd strace ;;
    slurm) echo slurm-wlm munge iproute2 ;;
    *)
        echo "packages.sh: unknown goal '$1'" >&2
        exit 2
        ;;
    esac
}

fail() {
    printf 'hone set-up: %s\n' "$@" >&2
    exit 1
}

lists=
arch=$(dpkg --print-architecture 2>/dev/null || true)
if [ "$1" = --list ]; then
    lists=yes
    arch=$2
    shift 2
fi

wanted=
for goal in "$@"; do
    wanted="$wanted $(packages_for "$goal")"
done
[ -z "$lists" ] || exec echo "$wanted"

command -v apt-get >/dev/null 2>&1 ||
    fail "apt-get is missing: the set-up runs on Debian and Ubuntu" "it needs the equivalents of:$wanted"

missing=
for package in $wanted; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "hone set-up: installing missing packages:$missing"
as_root=
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null 2>&1 || fail "sudo is missing; as root, run: apt-get install$missing"
    as_root=sudo
fi
$as_root apt-get -qq update || echo "hone set-up: some package lists did not update; going on with the rest" >&2

unknown=
for package in $missing; do
    apt-cache show "$package" 2>/dev/null | grep -q '^Version:' || unknown="$unknown $package"
done
[ -z "$unknown" ] || fail "this system's archive does not have:$unknown" \
    "Debian 12 and 13 have them; on Ubuntu 24.04 or later, enable the universe component"

# shellcheck disable=SC2086 # a list of words
$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install $missing >/dev/null
