/* cast.c: casts between any two dtypes, as conversions that every target defines alike. */
#include "lower/maths/expansions.h"

enum {
    HALF_MAGNITUDE = 0x7FFF, /* of either 16-bit float */
    HALF_SIGN = 0x8000,
    F16_NAN = 0x7E00,
    F16_DROPPED_BITS = 23 - 10, /* of float32's fraction */
    F16_REBIAS = 127 - 15,
    BF16_DROPPED_BITS = 23 - 7,
    BF16_QUIET = 0x0040,
    F32_INFINITY = 0x7F800000,
};

/* ---- 16-bit floats ---- */

static Value widen_half(Value x)
{
    if (dtype_of_value(x) == F16 && x.target->has_half_convert)
        return convert(F32, x);
    Value bits = convert(U32, as_unsigned(x));
    if (dtype_of_value(x) == BF16)
        return as_float(shift_up(bits, BF16_DROPPED_BITS));

    /* The product corrects the exponent's bias, and normalises a subnormal. */
    Value aligned = shift_up(and_(bits, HALF_MAGNITUDE), F16_DROPPED_BITS);
    Value finite = mul(as_float(aligned), ldexp(1, F16_REBIAS));
    Value magnitude = where(lt(finite, 0x1p16), finite, as_float(or_(aligned, F32_INFINITY)));
    return flip_sign(magnitude, shift_up(bits, 16));
}

/* bits / 2^count, to the nearest with ties to even. */
static Value round_off(Value bits, int count)
{
    Value is_odd = and_(shift_down(bits, count), 1);
    return shift_down(add(add(bits, (1 << (count - 1)) - 1), is_odd), count);
}

static Value encode_bfloat16(Value x)
{
    Value bits = as_unsigned(x);
    Value nan = or_(shift_down(bits, BF16_DROPPED_BITS), BF16_QUIET);
    return where(is_nan(x), nan, round_off(bits, BF16_DROPPED_BITS));
}

static Value encode_float16(Value x)
{
    Value a = lesser(absolute(x), 0x1p16); /* which encodes as infinity */
    Value normal = round_off(sub(as_unsigned(a), F16_REBIAS << 23), F16_DROPPED_BITS);
    /* Floats just above 1/2 are as far apart as float16's subnormals. */
    Value subnormal = and_(as_unsigned(add(a, 0.5)), HALF_MAGNITUDE);
    Value magnitude = where(is_nan(x), F16_NAN, where(lt(a, 0x1p-14), subnormal, normal));
    return or_(magnitude, and_(shift_down(as_unsigned(x), 16), HALF_SIGN));
}

static Value narrow_to_half(Dtype to, Value x)
{
    if (to == F16 && x.target->has_half_convert)
        return convert(F16, x);
    return bitcast(to, convert(U16, to == F16 ? encode_float16(x) : encode_bfloat16(x)));
}

/* A float64 as a float32, truncated, with its last bit set if inexact. Rounding that to a narrower
 * float gives what rounding the float64 would. */
static Value round_to_odd(Value x)
{
    Value nearest = convert(F32, x);
    Value widened = convert(F64, nearest), bits = as_unsigned(nearest);
    Value truncated = where(gt(absolute(widened), absolute(x)), sub(bits, 1), bits);
    return as_float(where(eq(widened, x), bits, or_(truncated, 1)));
}

/* ---- Integers ---- */

/* Machines convert floats to and from int32, not the narrower integers. */
static Dtype convertible(Dtype integer)
{
    return dtype_bits(integer) < 32 ? I32 : integer;
}

static Value saturate_to_integer(Dtype to, Value x)
{
    double lowest = bits_to_real(to, bits_lowest(to)), highest = bits_to_real(to, bits_highest(to));
    Value floored = greater(x, lowest);
    if (lowest != 0)
        floored = where(is_nan(x), 0, floored);
    if (dtype_bits(to) <= fraction_bits(x))
        return convert(to, convert(convertible(to), lesser(floored, highest)));

    /* As a float, `highest` rounds up to the first value out of range. */
    return where(ge(x, highest), bits_highest(to), convert(to, floored));
}

/* ---- Any pair ---- */

Value expand_cast(Dtype to, Value x)
{
    Dtype from = dtype_of_value(x);
    if (to == from)
        return x;
    if (from == BOOL)
        return where(x, formula_constant(x, to, OPERAND(1)), 0);
    if (to == BOOL)
        return ne(is_narrow_float(from) ? and_(as_unsigned(x), HALF_MAGNITUDE) : x, 0);
    if (is_narrow_float(from))
        return expand_cast(to, widen_half(x));
    if (is_narrow_float(to))
        return narrow_to_half(to, from == F64 ? round_to_odd(x) : expand_cast(F32, x));
    if (dtype_is(from, KIND_FLOAT) && dtype_is(to, KIND_INT))
        return saturate_to_integer(to, x);
    if (dtype_is(from, KIND_INT) && dtype_is(to, KIND_FLOAT))
        x = convert(convertible(from), x);
    return convert(to, x);
}
