#!/bin/sh
# Tries hone as a new user would, in fresh debootstrap roots of each Debian release that is named. Needs root.
# Usage: fresh.sh checkout|wheels RELEASE...   The first takes what is committed, and a quarter of an hour for each.
set -eu
cd "$(dirname "$0")/../.."
# shellcheck source=toolchains/debian.sh
. toolchains/debian.sh
work=$(mktemp -d /var/tmp/hone-fresh.XXXXXX)
trap 'wait; rm -rf --one-file-system "$work"' EXIT

# inside ROOT USER SCRIPT. The mounts end with the namespace.
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --kill-child sh -ec 'mount -t proc proc "$0/proc"; mount -t sysfs -o ro sys "$0/sys"
        mount --rbind /dev "$0/dev"
        exec chroot "$0" su - "$1" -c "set -e; $2"' "$work/$1" "$2" "$3"
}

make_root() {
    debootstrap --variant=minbase "$1" "$work/user" "$(debian_mirror)" >"$work/debootstrap.log"
    cp /etc/hosts "$work/user/etc"
    inside user root 'useradd -m newcomer'
}

make_roots() {
    make_root "$1"
    git clone -q --no-local --bare . "$work/user/srv/hone.git"
    inside user root 'chown -R newcomer /srv/hone.git'
    cp -a "$work/user" "$work/builder"
    inside builder root 'apt-get -qq -y --no-install-recommends install git make sudo >/dev/null
        echo "newcomer ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/newcomer'
}

try_building() {
    echo "== make demo and make test, from a clone"
    inside builder newcomer 'git clone -q file:///srv/hone.git; cd hone; make demo'
    status=0
    inside builder newcomer 'cd hone; make test' >"$work/test.log" 2>&1 || status=$?
    tail -n 200 "$work/test.log" | grep -v '^\['

    echo "== make deb, make python-wheel and make install; then the clone is deleted"
    inside builder newcomer 'cd hone; make deb python-wheel; cp build/*.deb build/*.whl ~; cp build/demo/small.onnx ~
        make install PREFIX=~/.local; cd; rm -rf hone
        .local/bin/hone tune dense:m=16,n=64,k=64 --trials 3 --board local --board qemu:rpi4 --board qemu:rpi3-32
        .local/bin/hone build dense:m=16,n=64,k=64 --target rpi4 -o out'
}

# pip takes numpy and setuptools from Debian, so that this needs no other index.
try_packages() {
    echo "== the .deb with the wheel, and then with a git URL, for an ordinary user"
    for file in "$work"/builder/home/newcomer/*.deb "$work"/builder/home/newcomer/*.whl "$work/builder/home/newcomer/small.onnx"; do
        cp "$file" "$work/user/srv"
    done
    cat >"$work/user/srv/try.py" <<'END'
import hone, numpy
hone.tune("/srv/small.onnx", time="5s", quiet=True)
hone.build("/srv/small.onnx", "out", quiet=True)
net = hone.load("out")
image = numpy.random.default_rng(0).random(net.inputs[0].shape, "float32")
numpy.save("image.npy", image)
numpy.save("scores.npy", net.run(image)[0])
print(hone.run("/srv/small.onnx", input="image.npy", expect="scores.npy")[0]["expected"], hone.__file__)
END
    inside user root 'apt-get -qq -y --no-install-recommends install /srv/*.deb python3-venv python3-numpy python3-setuptools \
        python3-wheel git >/dev/null'
    inside user newcomer 'hone doctor'
    for source in '/srv/*.whl' 'git+file:///srv/hone.git#subdirectory=host/python'; do
        inside user newcomer "rm -rf try; mkdir try; cd try; python3 -m venv --system-site-packages env
            env/bin/pip install --quiet --no-index --no-build-isolation $source; env/bin/python /srv/try.py"
    done
}

try_checkout() {
    make_roots "$1"
    try_building
    try_packages
    [ "$status" = 0 ] || fail "make test failed on $1"
}

# With this checkout's two wheels. An old release's numpy is too old, so this machine's pip fetches one.
try_wheels() {
    make_root "$1"
    inside user root 'apt-get -qq -y --no-install-recommends install python3-venv >/dev/null'
    version=$(inside user root 'python3 --version' | sed 's/.* \([0-9]*\.[0-9]*\).*/\1/')
    python3 -m pip download --quiet --only-binary=:all: --python-version "$version" --dest "$work/user/srv" numpy
    cp build/hone-*.whl build/hone_compiler-*.whl tests/system/try_wheels.py "$work/user/srv"
    build/demo/write-model "$work/user/srv/small.onnx"
    inside user newcomer 'python3 -m venv env; env/bin/pip install --quiet --no-index /srv/*.whl
        env/bin/hone doctor; env/bin/python /srv/try_wheels.py /srv/small.onnx'
}

way=$1
shift
for release in "$@"; do
    echo "==== Debian $release, from the $way"
    "try_$way" "$release"
    rm -rf --one-file-system "$work/user" "$work/builder"
done
echo "== all passed"
