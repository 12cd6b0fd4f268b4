#include "base/format.h"

#include <math.h>

// clang-format off
static const Format formats[DTYPE_COUNT] = {
    [F16]            = {.fraction_bits = 10, 15,  HAS_INFINITY},
    [BF16]           = {.fraction_bits = 7,  127, HAS_INFINITY},
    [F8_E3M4]        = {.fraction_bits = 4,  3,   HAS_INFINITY},
    [F8_E4M3]        = {.fraction_bits = 3,  7,   HAS_INFINITY},
    [F8_E4M3B11FNUZ] = {.fraction_bits = 3,  11,  NAN_IS_SIGN_ONLY},
    [F8_E4M3FN]      = {.fraction_bits = 3,  7,   NAN_IS_ALL_ONES},
    [F8_E4M3FNUZ]    = {.fraction_bits = 3,  8,   NAN_IS_SIGN_ONLY},
    [F8_E5M2]        = {.fraction_bits = 2,  15,  HAS_INFINITY},
    [F8_E5M2FNUZ]    = {.fraction_bits = 2,  16,  NAN_IS_SIGN_ONLY},
    [F8_E8M0FNU]     = {.fraction_bits = 0,  127, POWERS_OF_TWO},
    [F6_E2M3FN]      = {.fraction_bits = 3,  1,   ALL_FINITE},
    [F6_E3M2FN]      = {.fraction_bits = 2,  3,   ALL_FINITE},
    [F4_E2M1FN]      = {.fraction_bits = 1,  1,   ALL_FINITE},
};
// clang-format on

Format format_of(Dtype narrow_float)
{
    Format format = formats[narrow_float];
    format.sign = (Bits)1 << (dtype_width(narrow_float) - (format.specials != POWERS_OF_TWO));
    format.largest = format.sign - 1;
    if (format.specials == HAS_INFINITY)
        format.largest -= (Bits)1 << format.fraction_bits;
    else if (format.specials == NAN_IS_ALL_ONES || format.specials == POWERS_OF_TWO)
        format.largest--;
    format.overflow = format.largest + (format.specials != ALL_FINITE);
    return format;
}

double format_magnitude(Format format, Bits code)
{
    int exponent = (int)(code >> format.fraction_bits);
    exponent += exponent == 0 && format.specials != POWERS_OF_TWO;
    Bits significand = code - ((Bits)(exponent - 1) << format.fraction_bits);
    return ldexp((double)significand, exponent - format.bias - format.fraction_bits);
}

static Bits encode_magnitude(Format format, double magnitude)
{
    int least = (format.specials != POWERS_OF_TWO) - format.bias;
    if (!(magnitude < format_magnitude(format, format.overflow)))
        return format.overflow;
    int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
    double significand = nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
    if (format.specials == POWERS_OF_TWO)
        significand = fmax(significand, 1);
    /* The implicit bit, and any carry out of rounding, add into the exponent. */
    return ((Bits)(exponent + format.bias - 1) << format.fraction_bits) + (Bits)significand;
}

Bits format_encode(Format format, double real)
{
    Bits sign = signbit(real) ? format.sign : 0, code = encode_magnitude(format, fabs(real));
    switch (format.specials) {
    case HAS_INFINITY: return sign | code | (Bits)(isnan(real) != 0) << (format.fraction_bits - 1);
    case NAN_IS_SIGN_ONLY: return code ? sign | code : 0;
    case ALL_FINITE: return isnan(real) ? sign ^ format.sign : sign | code; /* as ml_dtypes does */
    case POWERS_OF_TWO: return real > 0 ? code : format.overflow;
    default: return sign | code;
    }
}

double format_decode(Format format, Bits code)
{
    Bits magnitude = code & (format.sign - 1);
    bool is_infinite = format.specials == HAS_INFINITY && magnitude == format.overflow;
    bool is_special =
        format.specials == NAN_IS_SIGN_ONLY ? code == format.sign : magnitude > format.largest;
    double value = is_infinite ? INFINITY : is_special ? NAN : format_magnitude(format, magnitude);
    return copysign(value, code & format.sign ? -1 : 1);
}
