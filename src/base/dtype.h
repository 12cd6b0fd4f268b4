/* dtype.h: element types, and numbers of those types held in 64 bits. */
#ifndef PLAIT_BASE_DTYPE_H
#define PLAIT_BASE_DTYPE_H

#include "plait/plait.h"

/* Bit sets, so that an op can say which kinds it takes. */
typedef enum {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_INT = KIND_SIGNED | KIND_UNSIGNED,
    KIND_BITS = KIND_BOOL | KIND_INT,
    KIND_NUMBER = KIND_INT | KIND_FLOAT,
    KIND_ANY = KIND_BOOL | KIND_NUMBER,
} Kind;

/* INDEX is a 64-bit integer that never overflows, so its arithmetic may be reasoned about.
 *    id     name        kind           bits  DLPack code */
#define DTYPES(X)                                  \
    X(BOOL, "bool", KIND_BOOL, 8, kDLBool)         \
    X(I8, "int8", KIND_SIGNED, 8, kDLInt)          \
    X(I16, "int16", KIND_SIGNED, 16, kDLInt)       \
    X(I32, "int32", KIND_SIGNED, 32, kDLInt)       \
    X(I64, "int64", KIND_SIGNED, 64, kDLInt)       \
    X(U8, "uint8", KIND_UNSIGNED, 8, kDLUInt)      \
    X(U16, "uint16", KIND_UNSIGNED, 16, kDLUInt)   \
    X(U32, "uint32", KIND_UNSIGNED, 32, kDLUInt)   \
    X(U64, "uint64", KIND_UNSIGNED, 64, kDLUInt)   \
    X(F16, "float16", KIND_FLOAT, 16, kDLFloat)    \
    X(BF16, "bfloat16", KIND_FLOAT, 16, kDLBfloat) \
    X(F32, "float32", KIND_FLOAT, 32, kDLFloat)    \
    X(F64, "float64", KIND_FLOAT, 64, kDLFloat)    \
    X(INDEX, "index", KIND_SIGNED, 64, kDLInt)

#define X(id, name, kind, bits, code) id,
typedef enum __attribute__((packed)) { DTYPES(X) DTYPE_COUNT } Dtype;
#undef X

extern const struct DtypeInfo {
    const char *name;
    Kind kind;
    int bits;
    DLDataTypeCode code;
} dtype_info[DTYPE_COUNT];

static inline const char *dtype_name(Dtype dtype)
{
    return dtype_info[dtype].name;
}

static inline int dtype_bits(Dtype dtype)
{
    return dtype_info[dtype].bits;
}

static inline int dtype_size(Dtype dtype)
{
    return dtype_info[dtype].bits / 8;
}

static inline bool dtype_is(Dtype dtype, Kind kinds)
{
    return dtype_info[dtype].kind & kinds;
}

static inline bool is_narrow_float(Dtype dtype)
{
    return dtype_is(dtype, KIND_FLOAT) && dtype_bits(dtype) < 32;
}

/* The integer type of that kind and width, or float32 or float64. */
Dtype dtype_of(Kind kind, int bits);

/* These fail, listing what is supported, on any other type. */
Dtype dtype_from_name(const char *name);
Dtype dtype_from_dlpack(DLDataType type);
DLDataType dtype_to_dlpack(Dtype dtype);

/* A number of a known dtype: an integer sign- or zero-extended, or a float's own encoding. */
typedef uint64_t Bits;

Bits bits_wrap(Dtype dtype, uint64_t integer); /* the low bits, extended */
Bits bits_from_real(Dtype dtype, double real); /* as a cast: floats round once, integers saturate */
double bits_to_real(Dtype dtype, Bits bits);
Bits bits_cast(Dtype to, Dtype from, Bits bits);

/* The least and greatest values; infinities for floats. */
Bits bits_lowest(Dtype dtype);
Bits bits_highest(Dtype dtype);

#endif
