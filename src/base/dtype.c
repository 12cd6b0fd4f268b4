#include "base/dtype.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

#define X(id, name, kind, bits, code) {name, kind, bits, code},
const struct DtypeInfo dtype_info[DTYPE_COUNT] = {DTYPES(X)};
#undef X

#define SUPPORTED "cast to bool, an integer of 8 to 64 bits, float16, bfloat16, float32 or float64"

Dtype dtype_of(Kind kind, int bits)
{
    for (int dtype = 0; dtype < INDEX; dtype++)
        if (dtype_info[dtype].kind == kind && dtype_bits(dtype) == bits)
            return dtype;
    fail(PLAIT_ERR_INTERNAL, "internal error: no dtype of kind %d has %d bits", kind, bits);
}

Dtype dtype_from_name(const char *name)
{
    for (int dtype = 0; dtype < INDEX; dtype++)
        if (strcmp(dtype_name(dtype), name) == 0)
            return dtype;
    fail(PLAIT_ERR_TYPE, "dtype '%s' is not supported; " SUPPORTED, name);
}

Dtype dtype_from_dlpack(DLDataType type)
{
    for (Dtype dtype = 0; dtype < INDEX && type.lanes == 1; dtype++)
        if (dtype_info[dtype].code == type.code && dtype_bits(dtype) == type.bits)
            return dtype;
    fail(PLAIT_ERR_TYPE,
         "the DLPack dtype (code %d, %d bits, %d lanes) is not supported; " SUPPORTED, type.code,
         type.bits, type.lanes);
}

DLDataType dtype_to_dlpack(Dtype dtype)
{
    return (DLDataType){(uint8_t)dtype_info[dtype].code, (uint8_t)dtype_bits(dtype), 1};
}

Bits bits_wrap(Dtype dtype, uint64_t integer)
{
    int unused = 64 - dtype_bits(dtype);
    if (dtype == BOOL)
        return integer != 0;
    if (dtype_is(dtype, KIND_SIGNED))
        return (Bits)((int64_t)(integer << unused) >> unused);
    return integer << unused >> unused;
}

Bits bits_lowest(Dtype dtype)
{
    if (dtype_is(dtype, KIND_FLOAT))
        return bits_from_real(dtype, -INFINITY);
    return dtype_is(dtype, KIND_SIGNED) ? ~bits_highest(dtype) : 0;
}

Bits bits_highest(Dtype dtype)
{
    if (dtype_is(dtype, KIND_FLOAT))
        return bits_from_real(dtype, INFINITY);
    if (dtype == BOOL)
        return 1;
    return UINT64_MAX >> (64 - dtype_bits(dtype) + dtype_is(dtype, KIND_SIGNED));
}

/* The two 16-bit floats differ only in where the exponent ends. */
typedef struct {
    int fraction_bits, bias;
    Bits infinity;
} Half;

static Half half_format(Dtype dtype)
{
    return dtype == F16 ? (Half){10, 15, 0x7C00} : (Half){7, 127, 0x7F80};
}

static Bits round_to_half(Half half, double real)
{
    Bits sign = signbit(real) ? 0x8000 : 0;
    if (isnan(real))
        return sign | half.infinity | (Bits)1 << (half.fraction_bits - 1);
    if (fabs(real) >= ldexp(1, half.bias + 1))
        return sign | half.infinity;
    int exponent = fabs(real) < ldexp(1, 1 - half.bias) ? 1 - half.bias : ilogb(real);
    Bits significand = (Bits)nearbyint(ldexp(fabs(real), half.fraction_bits - exponent));
    /* The implicit bit, and any carry out of rounding, add into the exponent. */
    return sign | (((Bits)(exponent + half.bias - 1) << half.fraction_bits) + significand);
}

static double widen_half(Half half, Bits bits)
{
    Bits magnitude = bits & 0x7FFF;
    double sign = bits & 0x8000 ? -1 : 1;
    if (magnitude >= half.infinity)
        return copysign(magnitude == half.infinity ? INFINITY : NAN, sign);
    int exponent = (int)(magnitude >> half.fraction_bits);
    exponent += exponent == 0;
    Bits significand = magnitude - ((Bits)(exponent - 1) << half.fraction_bits);
    return sign * ldexp((double)significand, exponent - half.bias - half.fraction_bits);
}

typedef union {
    float real;
    uint32_t bits;
} Single;

typedef union {
    double real;
    uint64_t bits;
} Double;

Bits bits_from_real(Dtype dtype, double real)
{
    switch (dtype) {
    case BOOL: return real != 0;
    case F16:
    case BF16: return round_to_half(half_format(dtype), real);
    case F32: return (Single){.real = (float)real}.bits;
    case F64: return (Double){.real = real}.bits;
    default: break;
    }
    if (isnan(real))
        return 0;
    if (real <= bits_to_real(dtype, bits_lowest(dtype)))
        return bits_lowest(dtype);
    if (real >= bits_to_real(dtype, bits_highest(dtype)))
        return bits_highest(dtype);
    return dtype_is(dtype, KIND_SIGNED) ? (Bits)(int64_t)real : (Bits)real;
}

double bits_to_real(Dtype dtype, Bits bits)
{
    switch (dtype) {
    case F16:
    case BF16: return widen_half(half_format(dtype), bits);
    case F32: return (Single){.bits = (uint32_t)bits}.real;
    case F64: return (Double){.bits = bits}.real;
    default: return dtype_is(dtype, KIND_SIGNED) ? (double)(int64_t)bits : (double)bits;
    }
}

Bits bits_cast(Dtype to, Dtype from, Bits bits)
{
    if (dtype_is(from, KIND_FLOAT))
        return bits_from_real(to, bits_to_real(from, bits));
    if (!dtype_is(to, KIND_FLOAT))
        return bits_wrap(to, bits);
    if (to == F64)
        return bits_from_real(to, bits_to_real(from, bits));
    /* Not through double, which would round a 64-bit integer twice. */
    return bits_from_real(to, dtype_is(from, KIND_SIGNED) ? (float)(int64_t)bits : (float)bits);
}
