#!/bin/sh
# Tries the committed hone as a new user would, in fresh debootstrap roots. Needs root, and takes a quarter of an hour.
set -eu
cd "$(dirname "$0")/../.."
# shellcheck source=toolchains/debian.sh
. toolchains/debian.sh
work=$(mktemp -d /var/tmp/hone-fresh.XXXXXX)
trap 'wait; rm -rf --one-file-system "$work"' EXIT

# inside ROOT USER SCRIPT. The mounts end with the namespace.
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --kill-child sh -ec 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"
        exec chroot "$0" su - "$1" -c "set -e; $2"' "$work/$1" "$2" "$3"
}

debootstrap --variant=minbase "$DEBIAN_RELEASE" "$work/user" "$(debian_mirror)" >"$work/debootstrap.log"
cp /etc/hosts "$work/user/etc"
inside user root 'useradd -m newcomer'
cp -a "$work/user" "$work/builder"
inside builder root 'apt-get -qq -y --no-install-recommends install git make sudo >/dev/null
    echo "newcomer ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/newcomer'
git clone -q --bare . "$work/builder/srv/hone.git"
inside builder root 'chown -R newcomer /srv/hone.git'
cp -a "$work/builder" "$work/tester"

inside tester newcomer 'git clone -q file:///srv/hone.git; cd hone; make test' >"$work/test.log" 2>&1 &
tester=$!

echo "== make demo, make deb and make install, from a clone that is then deleted"
inside builder newcomer 'git clone -q file:///srv/hone.git; cd hone; make demo; make deb; cp build/*.deb ~/hone.deb
    make install PREFIX=~/.local; cd; rm -rf hone
    .local/bin/hone tune dense:m=16,n=64,k=64 --trials 3 --board local --board qemu:rpi4 --board qemu:rpi3-32
    .local/bin/hone build dense:m=16,n=64,k=64 --target rpi4 -o out'

echo "== the package, for an ordinary user"
cp "$work/builder/home/newcomer/hone.deb" "$work/user/tmp"
inside user root 'apt-get -qq -y --no-install-recommends install /tmp/hone.deb >/dev/null'
inside user newcomer 'hone doctor; hone tune dense:m=128,n=128,k=128 --time 3s; hone build dense:m=128,n=128,k=128 -o out --strict'

echo "== make test, from a clone"
status=0
wait "$tester" || status=$?
tail -n 40 "$work/test.log"
[ "$status" = 0 ] && echo "== all passed"
