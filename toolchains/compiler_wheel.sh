#!/bin/sh
# Packs build/portable/hone and all that it needs as build/hone_compiler-*.whl. Usage: compiler_wheel.sh PYTHON
set -eu
umask 022
parts=$(cd build/portable && pwd -P)
conda=$parts/conda
stage=$parts/wheel
package=$stage/hone_compiler
version=$(build/hone --version | cut -d ' ' -f 2)
about=$stage/hone_compiler-$version.dist-info
glibc=$(cat "$parts/glibc")

# take FILE COPY: a file of the conda environment, with the licences of its package.
take() {
    file=$(realpath --relative-to="$conda" "$conda/$1")
    cp "$conda/$file" "$package/$2"
    owner=$(grep -lF "\"$file\"" "$conda"/conda-meta/*.json)
    owner=$(basename "$owner" .json)
    licences=$(find "$parts/packages" -type d -path "*/$owner/info/licenses")
    [ -n "$licences" ] || licences=$(find "$parts/packages" -type f -path "*/$owner/info/about.json")
    cp -RT "$licences" "$about/licenses/$owner"
}

# A wheel cannot hold links, so each library is copied under the name that is asked for.
take_libraries() {
    LD_LIBRARY_PATH=$conda/lib ldd "$parts/hone" "$conda/bin/ld.lld" |
        awk -v folder="$conda/" 'index($3, folder) == 1 { print $1 }' | sort -u |
        while read -r library; do take "lib/$library" "lib/$library"; done
}

fill_package() {
    mkdir -p "$package/lib" "$package/tools" "$about/licenses"
    cp -R host/python/hone_compiler/__init__.py "$parts/hone" build/agent build/boards build/sysroot "$package"
    rm "$package"/sysroot/*/copied
    cp build/deps/notices/* "$about/licenses"

    take_libraries
    take bin/ld.lld tools/ld.lld
    take bin/llvm-ar-19 tools/llvm-ar
    take bin/llvm-objcopy-19 tools/llvm-objcopy
    strip --strip-unneeded "$package"/lib/* "$package"/tools/*

    cp "$parts/debian/usr/bin/qemu-aarch64" "$parts/debian/usr/bin/qemu-arm" "$package/tools"
    cp "$parts/debian/usr/share/doc/qemu-user/copyright" "$about/licenses/qemu"
}

# The wheel's tag is a promise, which newer packages could break unnoticed.
check_glibc() {
    newest=$(objdump -p "$package/hone" "$package"/lib/* "$package"/tools/* | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' |
        { cat && echo "$glibc"; } | sort -V | tail -n 1)
    [ "$newest" != "$glibc" ] || return 0
    echo "hone: a part of the wheel needs glibc $newest, but its tag says $glibc" >&2
    exit 1
}

describe() {
    cat >"$about/METADATA" <<END
Metadata-Version: 2.1
Name: hone_compiler
Version: $version
Summary: The hone command, with LLVM, XGBoost, QEMU and the agents for boards
Requires-Python: >=3.8
Classifier: Operating System :: POSIX :: Linux
END
    cat >"$about/WHEEL" <<END
Wheel-Version: 1.0
Generator: hone $version
Root-Is-Purelib: false
Tag: py3-none-manylinux_$(echo "$glibc" | tr . _)_$(uname -m)
END
    cat >"$about/entry_points.txt" <<END
[console_scripts]
hone = hone_compiler:start_command
hone-agent = hone_compiler:start_agent
END
    cat >"$about/licenses/README" <<END
A name with a version is that of a package of conda-forge, whose recipe says where its sources are.
The others are Debian's, whose archive has their sources. QEMU is: $("$package/tools/qemu-arm" --version | head -n 1)
END
}

rm -rf "$stage" build/hone_compiler-*.whl
fill_package
check_glibc
describe
chmod -R u=rwX,go=rX "$stage"
"$1" -m wheel pack --dest-dir build "$stage"
rm -rf "$stage"
