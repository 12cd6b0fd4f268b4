/* overlap.h: which bytes strided tensors cover. The tests may err only towards overlap. */
#ifndef PLAIT_DRIVER_OVERLAP_H
#define PLAIT_DRIVER_OVERLAP_H

#include "driver/binding.h"

/* Its own, or row-major ones where it has none. */
int64_t *strides_of(Arena *arena, const DLTensor *tensor);

/* From the first element; empty for an empty tensor. Fails if that does not fit in 64 bits. */
Range tensor_range(const DLTensor *tensor);

bool may_overlap_itself(const DLTensor *tensor);

/* The first element of `b` is `distance` bytes past that of `a`. Their ranges intersect. */
bool may_interleave_badly(const DLTensor *a, const DLTensor *b, int64_t distance);

bool same_layout(const DLTensor *a, const DLTensor *b);

#endif
