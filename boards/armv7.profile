# Any other 32-bit ARM board with NEON and VFPv4, such as the Raspberry Pi 2.
version = 1
arch = armv7
llvm_cpu = cortex-a7
features = neon vfpv4
vector_bytes = 16
vector_registers = 16
multiply_adds_per_cycle = 2
cores = 4
l1 = 32K
l2 = 128K
qemu_cpu = cortex-a7
