#!/bin/sh
# Installs the build into the folder $2, or removes it from there. Usage: install.sh add|remove FOLDER
# hone finds its agents, profiles and sysroots beside its own file, so they share lib/hone, and bin has links.
# Only what an installation wrote, and nobody has changed since, is ever replaced or removed.
set -eu
umask 022
# Not every shell expands the tilde in PREFIX=~/.local.
case $2 in
\~ | \~/*) root=$HOME${2#\~} ;;
*) root=$2 ;;
esac
pages=share/man/man1
completion=share/bash-completion/completions/hone
folders="bin lib/hone share/doc/hone $pages ${completion%/*}"
checksums=lib/hone/installed.sha256

# Releases before 0.2.0 kept no checksums, so their files are known by their names and first lines.
unlisted_files() {
    grep -qs 'hone finds the fastest code' "$root/lib/hone/hone" || return 0
    find boards ! -type d | sed 's/\.dts$/.dtbo/; s|^|lib/hone/|'
    find README.md docs -type f | sed 's|^|share/doc/hone/|'
    printf '%s\n' lib/hone/hone lib/hone/boards/image/debian.sh
    cd "$root"
    find lib/hone/agent lib/hone/sysroot share/doc/hone/notices -type f 2>/dev/null || true
    grep -ls -e '^\.TH .* "hone manual"$' -e "^# Completes hone's commands" $pages/hone*.1 $completion || true
}

# One a line, relative to the root.
own_files() {
    for link in bin/hone bin/hone-agent; do
        case $(readlink "$root/$link") in ../lib/hone/*) echo $link ;; esac
    done
    if [ -f "$root/$checksums" ]; then
        (cd "$root" && LC_ALL=C sha256sum --check $checksums 2>/dev/null) | sed -n 's/: OK$//p'
        echo $checksums
    else
        (unlisted_files)
    fi
}

remove_own_files() {
    [ -d "$root" ] || return 0
    own_files | (cd "$root" && xargs -r -d '\n' rm -f)
    for folder in "$root/lib/hone" "$root/share/doc/hone"; do
        [ ! -d "$folder" ] || find "$folder" -type d -empty -delete
    done
}

fill_stage() {
    for folder in $folders; do mkdir -p "$stage/$folder"; done
    cp -R build/hone build/agent build/boards build/sysroot "$stage/lib/hone"
    rm "$stage"/lib/hone/sysroot/*/copied
    ln -s ../lib/hone/hone "$stage/bin/hone"
    ln -s "../lib/hone/agent/$(uname -m | sed 's/^armv[78].*/armv7/')/hone-agent" "$stage/bin/hone-agent"
    cp -R README.md docs build/deps/notices "$stage/share/doc/hone"
    cp toolchains/completion.bash "$stage/$completion"
    toolchains/manual.sh "$stage/bin" "$stage/$pages"
    sums=$(cd "$stage" && find lib share -type f -exec sha256sum {} +)
    echo "$sums" >"$stage/$checksums"
    chmod -R u=rwX,go=rX "$stage"/*

    # 'hone install' may have put the agent of this machine's service there.
    agent=$root/bin/hone-agent
    if [ ! -L "$agent" ] && grep -qs 'usage: hone-agent --config' "$agent"; then rm "$stage/bin/hone-agent"; fi
}

check_room() {
    own_files >"$stage/own"
    (cd "$stage" && find bin lib share ! -type d) | grep -vxFf "$stage/own" | while IFS= read -r file; do
        [ -e "$root/$file" ] || [ -L "$root/$file" ] || continue
        echo "hone: $root/$file is in the way: hone did not install it, or it has been changed since" >&2
        echo "      move it away, or choose another PREFIX" >&2
        exit 1
    done
}

if [ "$1" = remove ]; then
    remove_own_files
    for folder in "$root/lib/hone" "$root/share/doc/hone"; do
        [ ! -d "$folder" ] || echo "$folder stays, since it has files that hone did not install"
    done
    exit
fi

mkdir -p "$root/lib"
stage=$(mktemp -d "$root/lib/.hone-XXXXXX")
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT TERM
fill_stage
check_room
remove_own_files
# The checksums go first, so that an installation that is cut short can be repeated.
mkdir -p "$root/lib/hone"
mv "$stage/$checksums" "$root/$checksums"
for folder in $folders; do
    mkdir -p "$root/$folder"
    cp -RP "$stage/$folder/." "$root/$folder"
done
echo "hone is installed in $root"
