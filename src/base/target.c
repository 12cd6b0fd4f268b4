#include "base/target.h"

#include <stddef.h>

static const Target targets[] = {
    {
        .isa = ISA_GENERIC,
        .name = "generic",
        .flags = (const char *const[]){NULL},
        .vector_bytes = 16,
        .vector_registers = 16,
    },
    {
        .isa = ISA_AVX2,
        .name = "avx2",
        .flags = (const char *const[]){"-mavx2", "-mfma", "-mf16c", "-mbmi2", NULL},
        .vector_bytes = 32,
        .vector_registers = 16,
        .has_fma = true,
        .has_rounding = true,
        .has_half_convert = true,
        .has_streaming = true,
        .lookup_bytes = 32,
    },
    {
        .isa = ISA_AVX512,
        .name = "avx512",
        .flags = (const char *const[]){"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl",
                                       "-mfma", "-mf16c", "-mbmi2", NULL},
        .vector_bytes = 64,
        .vector_registers = 32,
        .has_fma = true,
        .has_rounding = true,
        .has_half_convert = true,
        .has_scale = true,
        .has_streaming = true,
        .lookup_bytes = 128,
    },
};

Target target_for(Isa isa)
{
    Target target = targets[isa];
    target.l1_bytes = 32 << 10;
    target.l2_bytes = 1 << 20;
    target.l3_bytes = 32 << 20;
    target.threads = 1;
    return target;
}
