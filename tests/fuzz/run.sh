#!/bin/sh
# Runs each fuzzer for $1 seconds, one for each core at a time. A finding fails the run, and is saved in build/fuzz.
set -eu
cd "$(dirname "$0")/../.."

if [ $# -eq 2 ]; then
    log=build/fuzz/$2.log
    if "build/fuzz/$2" -max_total_time="$1" -timeout=25 -max_len=16384 -artifact_prefix="build/fuzz/$2-" \
        "build/fuzz/$2.corpus" >"$log" 2>&1; then
        echo "$2: $(grep '^Done' "$log"), no finding"
        exit 0
    fi
    tail -n 40 "$log"
    exit 1
fi

PYTHONPATH=tests:host/python /usr/bin/python3 -B tests/fuzz/seeds.py build/fuzz
for source in tests/fuzz/*.c; do
    basename "$source" .c
done | xargs -n 1 -P "$(nproc)" tests/fuzz/run.sh "$1"
