#!/bin/sh
# Installs the build into the folder $2, or removes it from there. Usage: install.sh add|remove FOLDER
# hone finds its agents, profiles and sysroots beside its own file, so they share lib/hone, and bin has links.
set -eu
umask 022
# Not every shell expands the tilde in PREFIX=~/.local.
case $2 in
\~ | \~/*) root=$HOME${2#\~} ;;
*) root=$2 ;;
esac
pages=$root/share/man/man1
completion=$root/share/bash-completion/completions

rm -rf "$root/lib/hone" "$root/share/doc/hone"
rm -f "$root/bin/hone" "$root/bin/hone-agent" "$completion/hone" "$pages/hone.1"
for page in "$pages"/hone-*.1; do
    if grep -qs '^\.TH .* "hone manual"$' "$page"; then rm "$page"; fi
done
[ "$1" = add ] || exit 0

mkdir -p "$root/bin" "$root/lib/hone" "$root/share/doc/hone" "$pages" "$completion"
cp -R build/hone build/agent build/boards build/sysroot "$root/lib/hone"
rm "$root"/lib/hone/sysroot/*/copied
ln -s ../lib/hone/hone "$root/bin/hone"
ln -s "../lib/hone/agent/$(uname -m | sed 's/^armv[78].*/armv7/')/hone-agent" "$root/bin/hone-agent"
cp -R README.md docs build/deps/notices "$root/share/doc/hone"
cp toolchains/completion.bash "$completion/hone"
chmod -R u=rwX,go=rX "$root/lib/hone" "$root/share/doc/hone" "$completion/hone"
toolchains/manual.sh "$root/bin" "$pages"
echo "hone is installed in $root"
