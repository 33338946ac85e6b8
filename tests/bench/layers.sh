#!/bin/sh
# Tunes dense layers and a convolution from an empty log, then times each beside its peer, on one thread.
set -eu
cd "$(dirname "$0")/../.."
log=build/bench/layers.jsonl
rm -f "$log"

tune() {
    echo "tuning $1 for $2" >&2
    HONE_HOME=build/bench/home build/hone tune "$1" --time "$2" --threads 1 --log "$log" >/dev/null 2>build/bench/layers.err ||
        { cat build/bench/layers.err >&2 && exit 1; }
}
tune dense:m=256,n=256,k=256 15s
tune dense:m=512,n=512,k=512 15s
tune dense:m=1024,n=1024,k=1024 30s
tune dense:m=2048,n=2048,k=2048 60s
tune conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1 30s

# OpenBLAS falls back to slow kernels on a processor newer than itself, so name its best ones.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
if grep -qw avx512vl /proc/cpuinfo; then
    export OPENBLAS_CORETYPE=SkylakeX
elif grep -qw avx2 /proc/cpuinfo; then
    export OPENBLAS_CORETYPE=Haswell
fi
OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 build/bench/layers "$log"
