#!/bin/sh
# Packs the build as build/hone_VERSION_ARCH.deb, for the release of Debian or Ubuntu that it was built on.
set -eu
umask 022
stage=build/package
version=$(build/hone --version | cut -d ' ' -f 2)
arch=$(dpkg --print-architecture)

rm -rf $stage
toolchains/install.sh add $stage/root/usr >/dev/null
rm $stage/root/usr/lib/hone/installed.sha256 # dpkg keeps its own list
strip --strip-debug $stage/root/usr/lib/hone/hone
gzip -9n $stage/root/usr/share/man/man1/*.1
cat build/deps/notices/* >$stage/root/usr/share/doc/hone/copyright

# dpkg-shlibdeps wants to run in a source package.
mkdir $stage/debian $stage/root/DEBIAN
: >$stage/debian/control
libraries=$(cd $stage && dpkg-shlibdeps -O root/usr/lib/hone/hone 2>shlibdeps.log) || {
    cat $stage/shlibdeps.log >&2
    echo "hone: a package needs the distribution's own LLVM and XGBoost" >&2
    exit 1
}
cat >$stage/root/DEBIAN/control <<END
Package: hone
Version: $version
Architecture: $arch
Maintainer: ${DEB_MAINTAINER:-The hone project}
Section: devel
Priority: optional
Installed-Size: $(du -sk $stage/root/usr | cut -f 1)
Depends: ${libraries#shlibs:Depends=}, clang-19, lld-19, llvm-19
Recommends: qemu-user, openssh-client, debian-archive-keyring, python-apt-common, xz-utils
Description: autotuner for tensor kernels
 Finds the fastest code for a neural network or a C kernel on the board that
 will run it, and hands back a plain C library.
END
dpkg-deb --root-owner-group --build $stage/root "build/hone_${version}_$arch.deb"
rm -rf $stage
