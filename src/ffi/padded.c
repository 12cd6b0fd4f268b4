/* padded.c: DLPack says with a flag that narrow elements take a byte each. A bare DLTensor has no
 * flags, so there the dtype says it. */
#include "base/dtype.h"

static bool is_sub_byte_float(int code)
{
    return code >= kDLFloat6_e2m3fn && code <= kDLFloat4_e2m1fn;
}

DLDataType plait_padded_dtype(DLDataType dtype)
{
    if (dtype.bits >= 8)
        return dtype;
    int code = dtype.code <= kDLUInt           ? PADDED_CODE(dtype.code, dtype.bits)
               : is_sub_byte_float(dtype.code) ? dtype.code
                                               : kDLOpaqueHandle; /* which no kernel takes */
    return (DLDataType){(uint8_t)code, 8, dtype.lanes};
}

DLDataType plait_unpadded_dtype(DLDataType dtype)
{
    if (dtype.bits == 8 && is_sub_byte_float(dtype.code))
        dtype.bits = dtype.code == kDLFloat4_e2m1fn ? 4 : 6;
    int rest = dtype.code - PADDED_CODE(kDLInt, 0);
    if (dtype.bits == 8 && rest >= 2)
        return (DLDataType){(uint8_t)(rest % 2), (uint8_t)(rest / 2), dtype.lanes};
    return dtype;
}
