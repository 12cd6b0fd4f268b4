/* sigmoid.c: erf and tanh, the odd functions that level off at 1.
 *
 * Their interesting range is short, so where the target has LOOKUP, it is cut into pieces with a
 * short polynomial each: no division, and no exponential.
 */
#include "lower/maths/expansions.h"

static bool can_look_up(const Piecewise *function, Value x)
{
    return function->pieces * dtype_size(dtype_of_value(x)) <= x.target->lookup_bytes;
}

static Value piecewise(const Piecewise *function, Value x)
{
    int pieces = function->pieces, exponent;
    double width = function->width;
    Value a = lesser((pieces - 1) * width, absolute(x));

    /* A width that is a power of two needs only adders, which the polynomial leaves idle. */
    bool is_binary = frexp(width, &exponent) == 0.5;
    Rounded piece = is_binary ? round_product(a, 1, width) : round_product(a, 1 / width, 1);
    Value offset = is_binary ? sub(a, piece.value) : mul_add(piece.value, -width, a);

    const double *terms = function->terms + (size_t)(function->count - 1) * pieces;
    Value sum = look_up(terms, pieces, piece.steps);
    while (terms != function->terms) {
        terms -= pieces;
        sum = mul_add(sum, offset, look_up(terms, pieces, piece.steps));
    }
    return flip_sign(sum, x);
}

Value expand_erf(Value x)
{
    if (is_double(x) && can_look_up(&erf_16_doubles, x))
        return piecewise(&erf_16_doubles, x);
    if (!is_double(x) && can_look_up(&erf_32_singles, x))
        return piecewise(&erf_32_singles, x);
    if (!is_double(x) && can_look_up(&erf_8_singles, x))
        return piecewise(&erf_8_singles, x);

    Value a = lesser(6, absolute(x));
    Value near = mul_add(a, polynomial(mul(a, a), erf_series), a);
    Value far = sub(1, expand_exp(polynomial(sub(a, 1), log_erfc_series)));
    return flip_sign(where(lt(a, 1), near, far), x);
}

Value expand_tanh(Value x)
{
    if (!is_double(x) && can_look_up(&tanh_32_singles, x))
        return piecewise(&tanh_32_singles, x);

    /* tanh a = E / (E + 2), where E = e^2a - 1. At the clamp, the 2 is lost. */
    Value a = absolute(x);
    Value e = scaled_expm1(lesser((fraction_bits(x) + 4) * M_LN2, add(a, a)), 0);
    return flip_sign(divide(e, add(e, 2)), x);
}
