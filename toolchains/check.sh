#!/bin/sh
# Says plainly what is wrong if LLVM or XGBoost is missing, or of a version that hone does not take.
# Usage: check.sh LLVM_CONFIG CLANG LLD [flags for XGBoost...]
set -eu

fail() {
    printf 'hone set-up: %s\n' "$@" >&2
    exit 1
}

takes='hone takes LLVM 19; LLVM_CONFIG names its llvm-config, and CLANG and LLD its clang and ld.lld'
version=$("$1" --version 2>/dev/null) || fail "cannot run $1" "$takes"
[ "${version%%.*}" = 19 ] || fail "$1 is of LLVM $version" "$takes"
for tool in "$2" "$3"; do
    command -v "$tool" >/dev/null || fail "cannot find $tool" "$takes"
done
clang=$2
shift 3

takes="hone takes XGBoost's C API, 1.7 to 3.x; XGBOOST_ROOT, PKG_CONFIG_PATH, or CPPFLAGS and LDFLAGS say where it is"
probe=$(mktemp)
trap 'rm -f "$probe"' EXIT
"$clang" -x c - -o "$probe" "$@" <<'END' || fail "cannot compile and link with XGBoost" "$takes"
#include <stdio.h>
#include <xgboost/c_api.h>
int main(void)
{
    int major, minor, patch;
    XGBoostVersion(&major, &minor, &patch);
    printf("%d.%d\n", major, minor);
}
END
version=$("$probe") || fail "a program that is linked with XGBoost does not start" "$takes"
case $version in
1.7 | 2.* | 3.*) ;;
*) fail "this XGBoost is version $version" "$takes" ;;
esac
