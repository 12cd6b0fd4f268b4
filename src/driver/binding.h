/* binding.h: a module's host program, worked out for one set of layouts.
 *
 * Everything but the addresses and the scalars is computed when arguments are bound, so that a
 * run only adds those in and launches. Only a kernel that loops around launches, or steers by
 * data or by a scalar, follows its outline at each run.
 */
#ifndef PLAIT_DRIVER_BINDING_H
#define PLAIT_DRIVER_BINDING_H

#include "driver/variant.h"

typedef struct plait_binding Binding;

/* Bytes, from some base. */
typedef struct {
    int64_t low, high;
} Range;

/* A word of a kernel's arguments to which a word of the caller's is added. */
typedef struct {
    int word;
    int source;  /* a parameter of the module, or the count of those for the workspace */
    Range range; /* what the kernel may touch, from the source */
} Patch;

typedef struct {
    const Kernel *kernel;
    LIST(plait_word) words;
    LIST(Patch) patches;
    LIST(Launch) launches;
    bool is_steered; /* its launches are not known until it runs */
} Call;

struct plait_binding {
    Object object;
    Context cx;
    Module *module;
    const Variant *variant;
    Layouts layouts;
    Range *ranges;  /* of each tensor, from its first element */
    bool *is_fixed; /* for each parameter: an integer that sizes memory, so a run keeps its value */
    LIST(Call) calls;
    int64_t workspace_bytes;
    int64_t scratch_bytes; /* for each thread */
    int64_t work;
    bool is_parallel, is_steered; /* some call is */
    bool is_runnable;             /* it was bound to arguments */
};

extern const Class binding_class;

/* `args` is NULL for row-major arguments of typical sizes. */
Binding *binding_new(Module *module, const plait_any *args, int count);

/* check.c: fills the binding's layouts from `args`, or fails on the first that is wrong. */
void check_arguments(Binding *binding, const plait_any *args, int count);

/* check.c: a tensor of packed elements, as the uint8 parameter `param` takes it. */
const DLTensor *as_bytes(Arena *arena, const Parameter *param, const DLTensor *packed);

/* run.c. The words are those of the arguments that were bound. */
plait_status binding_words(const Binding *binding, const plait_any *args, plait_word *words);
plait_status binding_run(const Binding *binding, const plait_word *args, bool fresh_outputs);

/* explain.c */
const char *binding_explain(Context *cx, const Binding *binding);
const char *binding_source(Context *cx, const Binding *binding);

#endif
