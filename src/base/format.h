/* format.h: how the floats that are narrower than 32 bits encode their values. */
#ifndef PLAIT_BASE_FORMAT_H
#define PLAIT_BASE_FORMAT_H

#include "base/dtype.h"

typedef enum {
    HAS_INFINITY,     /* as in IEEE 754: the top exponent is for infinity and NaN */
    NAN_IS_ALL_ONES,  /* whatever its sign; overflow gives it */
    NAN_IS_SIGN_ONLY, /* in place of -0; likewise */
    ALL_FINITE,       /* overflow saturates */
    POWERS_OF_TWO,    /* no sign, fraction or zero; all ones is NaN */
} Specials;

typedef struct {
    int fraction_bits, bias;
    Specials specials;
    Bits sign;     /* the bit */
    Bits largest;  /* the code of the greatest finite value */
    Bits overflow; /* and of whatever is greater */
} Format;

Format format_of(Dtype narrow_float);

/* What a code without its sign would mean if there were no specials. */
double format_magnitude(Format format, Bits code);

Bits format_encode(Format format, double real); /* to the nearest, with ties to even */
double format_decode(Format format, Bits code);

#endif
