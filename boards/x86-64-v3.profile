# x86-64 with AVX2 and FMA: Haswell, Zen and later.
version = 1
arch = x86_64
llvm_cpu = x86-64-v3
features = sse4.2 avx2
vector_bytes = 32
vector_registers = 16
multiply_adds_per_cycle = 16
cores = 4
l1 = 32K
l2 = 512K
qemu_cpu = max
