# shellcheck shell=sh
# Downloads from one pinned Debian release, whatever the host runs, without root.
# apt checks the release's signature against Debian's keyring, and each file against the release.

DEBIAN_RELEASE=bookworm
DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
    printf 'hone set-up: %s\n' "$@" >&2
    exit 1
}

need() {
    for tool in "$@"; do
        command -v "$tool" >/dev/null 2>&1 || fail "the tool '$tool' is missing"
    done
}

# $DEBIAN_MIRROR, else the mirror that a Debian host already uses, else the one that apt's templates name.
debian_mirror() {
    {
        echo "${DEBIAN_MIRROR:-}"
        # shellcheck disable=SC2016 # apt's own placeholder
        apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 2>/dev/null || true
        sed -n 's/^BaseURI: *\(.*\/debian\/*\)$/\1/p' /usr/share/python-apt/templates/Debian.info 2>/dev/null || true
    } | grep -m 1 -E '^(https?|file|mirror\+file):'
}

debian_apt() {
    apt-get -qq -o Dir::State::Lists="$apt_state/lists" -o Dir::State::status="$apt_state/status" \
        -o Dir::Cache="$apt_state/cache" -o Dir::Etc::SourceList="$apt_state/sources.list" \
        -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
        -o APT::Architectures=amd64,arm64,armhf -o APT::Default-Release= -o APT::Sandbox::User="$(id -un)" \
        -o APT::Get::AllowUnauthenticated=false -o Acquire::AllowInsecureRepositories=false \
        -o Acquire::Languages=none -o Acquire::Retries=3 -o Debug::NoLocking=true "$@"
}

# Prepares debian_apt, keeping its state in the folder $1. $2 may name a component beside main.
debian_open() {
    need apt-get dpkg-deb tar
    [ -r "$DEBIAN_KEYRING" ] || fail "$DEBIAN_KEYRING is missing: install debian-archive-keyring"
    mirror=$(debian_mirror) || fail "no Debian mirror is known: set DEBIAN_MIRROR to the URL of one"
    mkdir -p "$1/lists/partial" "$1/cache/archives/partial"
    apt_state=$(cd "$1" && pwd)
    : >"$apt_state/status"
    for kind in deb deb-src; do
        echo "$kind [signed-by=$DEBIAN_KEYRING] $mirror $DEBIAN_RELEASE main ${2:-}"
    done >"$apt_state/sources.list"
    debian_apt --error-on=any update || fail "cannot read Debian $DEBIAN_RELEASE from $mirror; DEBIAN_MIRROR picks another mirror"
}
