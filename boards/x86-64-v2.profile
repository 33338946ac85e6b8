# Any x86-64 with SSE4.2.
version = 1
arch = x86_64
llvm_cpu = x86-64-v2
features = sse4.2
vector_bytes = 16
vector_registers = 16
multiply_adds_per_cycle = 4
cores = 4
l1 = 32K
l2 = 256K
qemu_cpu = Nehalem
