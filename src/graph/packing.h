/* packing.h: elements narrower than a byte, to and from the bytes that they are packed in.
 *
 * Packing runs along the last axis, with the first element in the lowest bits.
 */
#ifndef PLAIT_GRAPH_PACKING_H
#define PLAIT_GRAPH_PACKING_H

#include "graph/graph.h"

/* All the whole elements that the uint8 `bytes` hold. */
Node *unpack_bits(Node *bytes, Dtype dtype);

/* As few bytes as hold `x`. The bits left over are zeros. */
Node *pack_bits(Node *x);

#endif
