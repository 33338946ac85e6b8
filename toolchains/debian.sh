# shellcheck shell=sh
# Downloads from one pinned Debian release and its security updates, whatever the host runs, without root.
# apt checks the release's signature against Debian's keyring, and each file against the release.

DEBIAN_RELEASE=trixie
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

# Likewise for security updates, which mirrors keep beside the rest.
debian_security_mirror() {
    {
        echo "${DEBIAN_SECURITY_MIRROR:-}"
        # shellcheck disable=SC2016 # apt's own placeholder
        apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian-Security' 2>/dev/null || true
        echo "${1%/}-security"
    } | grep -m 1 -E '^(https?|file|mirror\+file):'
}

debian_apt() {
    apt-get -qq -o Dir::State::Lists="$apt_state/lists" -o Dir::State::status="$apt_state/status" \
        -o Dir::Cache="$apt_state/cache" -o Dir::Etc::SourceList="$apt_state/sources.list" \
        -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
        -o APT::Architecture="${apt_arches%%,*}" -o APT::Architectures="$apt_arches" \
        -o APT::Default-Release= -o APT::Sandbox::User="$(id -un)" \
        -o APT::Get::AllowUnauthenticated=false -o Acquire::AllowInsecureRepositories=false \
        -o Acquire::Languages=none -o Acquire::Retries=3 -o Debug::NoLocking=true "$@"
}

# debian_open FOLDER ARCHES [COMPONENT [SUITE]] prepares debian_apt, and keeps its state in the folder. ARCHES have
# commas between, and "source" may be the last. A component is taken beside main, and a suite beside the release.
debian_open() {
    command -v apt-get >/dev/null 2>&1 ||
        fail "the tool 'apt-get' is missing, and parts of Debian are fetched with it" "use Debian or Ubuntu, or a container of one"
    need dpkg-deb tar
    [ -r "$DEBIAN_KEYRING" ] || fail "$DEBIAN_KEYRING is missing: install debian-archive-keyring"
    mirror=$(debian_mirror) || fail "no Debian mirror is known: set DEBIAN_MIRROR to the URL of one"
    security=$(debian_security_mirror "$mirror")
    mkdir -p "$1/lists/partial" "$1/cache/archives/partial"
    apt_state=$(cd "$1" && pwd)
    apt_arches=${2%,source}
    : >"$apt_state/status"
    kinds=deb
    [ "$apt_arches" = "$2" ] || kinds='deb deb-src'
    for kind in $kinds; do
        echo "$kind [signed-by=$DEBIAN_KEYRING] $mirror $DEBIAN_RELEASE main ${3:-}"
        echo "$kind [signed-by=$DEBIAN_KEYRING] $security $DEBIAN_RELEASE-security main ${3:-}"
        [ -z "${4:-}" ] || echo "$kind [signed-by=$DEBIAN_KEYRING] $mirror $4 main"
    done >"$apt_state/sources.list"
    debian_apt --error-on=any update || fail "cannot read Debian $DEBIAN_RELEASE from $mirror and $security" \
        "DEBIAN_MIRROR and DEBIAN_SECURITY_MIRROR pick other mirrors"
}

# debian_unpack FOLDER PACKAGE...
debian_unpack() (
    mkdir -p "$1/packages"
    cd "$1/packages" || exit
    shift
    debian_apt download "$@"
    for package in *.deb; do
        dpkg-deb -x "$package" ..
    done
    cd .. && rm -r packages
)
