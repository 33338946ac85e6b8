#!/bin/sh
# Tunes two layers, then tunes, builds and runs a small network, all on this machine.
set -eu
cd "$(dirname "$0")/../../build/demo"
rm -f hone.jsonl

hone() {
    printf '\n$ hone %s\n' "$*"
    ../hone "$@"
}

hone tune conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1 --threads 1 --time 12s
hone tune dense:m=1024,n=1024,k=1024 --threads 1 --time 12s

./write-model small.onnx
hone tune small.onnx --threads 1 --time 12s
hone build small.onnx -o library
hone run small.onnx --threads 1 --profile
printf '\nThe log and the library are in build/demo.\n'
