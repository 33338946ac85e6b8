#!/bin/busybox sh
# Loads a list of modules that fetch.sh has put in order. The kernel calls this too, with the name last.
# shellcheck shell=dash
for name; do :; done
while read -r module; do
    /bin/busybox insmod "/modules/$module" 2>/dev/null
done <"/modules/$(echo "$name" | /bin/busybox tr - _)"
exit 0
