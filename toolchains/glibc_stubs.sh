#!/bin/sh
# Writes into the folder $2 what a shared library is linked against in place of glibc for the architecture $1: empty
# functions under glibc's names and versions, and a list of those names.
# Usage: glibc_stubs.sh ARCH FOLDER LINKER COMPILER...
set -eu
arch=$1 folder=$2 linker=$3
shift 3

# All that the runtime and generated code call, each where glibc 2.31 has it. Later releases still honour that.
in_libc='bcmp fclose fopen free getline getpid madvise malloc memcmp memcpy memmove memset munmap
    posix_memalign sigdelset sigfillset snprintf strchr strcmp strlen strncmp strrchr strsep strtoll syscall'
in_libpthread='pthread_create pthread_join pthread_sigmask'
[ "$arch" = x86_64 ] || in_libc="$in_libc getauxval"

version_of() {
    case $arch:$1 in
    x86_64:memcpy) echo GLIBC_2.14 ;;
    x86_64:*) echo GLIBC_2.2.5 ;;
    aarch64:*) echo GLIBC_2.17 ;;
    armv7:getauxval) echo GLIBC_2.16 ;;
    armv7:*) echo GLIBC_2.4 ;;
    esac
}

# write_stub SONAME FUNCTIONS COMPILER...
write_stub() {
    stub=$folder/$1 functions=$2
    shift 2
    for name in $functions; do
        echo "void $name(void) {} __asm__(\".symver $name, $name@@@$(version_of "$name")\");"
    done | "$@" -w -fno-builtin -fPIC -x c -c -o "$stub.o" -
    for name in $functions; do
        echo "$(version_of "$name") {};"
    done | sort -u >"$stub.versions"
    "$linker" -shared -s -soname "${stub##*/}" --version-script "$stub.versions" -o "$stub" "$stub.o"
    rm "$stub.o" "$stub.versions"
}

mkdir -p "$folder"
write_stub libc.so.6 "$in_libc" "$@"
write_stub libpthread.so.0 "$in_libpthread" "$@"
for name in $in_libc $in_libpthread; do
    echo "$name"
done >"$folder/functions"
