/* hyperbolic.c: sinh, cosh and the inverse hyperbolic functions; tanh is in sigmoid.c.
 *
 * They go through expm1 and log1p, which keep the accuracy of results near zero.
 */
#include "lower/maths/expansions.h"

/* (e^|x| - 1) / 4, which is still finite where sinh and cosh overflow. */
static Value quarter_expm1(Value x)
{
    return scaled_expm1(lesser((exponent_bias(x) + 2.25) * M_LN2, absolute(x)), 2);
}

Value expand_sinh(Value x)
{
    /* 2 sinh a = E + E / (E + 1), where E = e^a - 1 */
    Value q = quarter_expm1(x);
    Value magnitude = mul_add(q, 2, divide(mul(q, 0.5), add(q, 0.25)));
    Value is_tiny = lt(absolute(x), ldexp(1, -fraction_bits(x) / 2));
    return where(is_tiny, x, flip_sign(magnitude, x));
}

Value expand_cosh(Value x)
{
    Value quarter_exp = add(quarter_expm1(x), 0.25);
    return mul_add(quarter_exp, 2, divide(0.125, quarter_exp));
}

/* log(1 + excess); but where a is so large that the 1 is lost, and a^2 may overflow, log 2a. */
static Value log1p_or_asymptote(Value excess, Value a)
{
    Value is_huge = gt(a, ldexp(1, fraction_bits(a) + 2));
    Value logarithm = expand_log1p(where(is_huge, a, excess));
    return where(is_huge, add(logarithm, M_LN2), logarithm);
}

Value expand_asinh(Value x)
{
    /* a + sqrt(a^2 + 1) - 1, without the cancellation */
    Value a = absolute(x), square = mul(a, a);
    Value excess = add(a, divide(square, add(square_root(add(square, 1)), 1)));
    return flip_sign(log1p_or_asymptote(excess, a), x);
}

Value expand_acosh(Value x)
{
    Value t = sub(x, 1);
    Value excess = add(t, square_root(mul_add(t, t, add(t, t))));
    return where(lt(x, 1), NAN, log1p_or_asymptote(excess, x));
}

Value expand_atanh(Value x)
{
    Value a = absolute(x);
    return flip_sign(mul(expand_log1p(divide(add(a, a), sub(1, a))), 0.5), x);
}
