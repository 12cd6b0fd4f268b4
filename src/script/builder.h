/* builder.h: build a program one statement at a time, in the order in which a script reads.
 *
 * Each step checks what it is given and fails in the script's own terms, so that the front end can
 * show the line. Loops, blocks, inits and ifs stay open until builder_close.
 */
#ifndef PLAIT_SCRIPT_BUILDER_H
#define PLAIT_SCRIPT_BUILDER_H

#include "script/program.h"
#include "script/typing.h"

enum { DEEPEST_NEST = 200 };

/* What a script calls a buffer: all of one, or a box within one. */
typedef struct {
    const char *name;
    Buffer *buffer;
    Exprs shape;
    const Expr **offsets; /* for each axis of the buffer */
    int *axes;            /* the buffer's axis for each of the view's */
} View;

typedef struct {
    const Expr *start, *stop;
} Range;

typedef struct {
    Stmt *stmt; /* NULL for the function */
    Body *body; /* where statements go */
} Frame;

typedef struct {
    Object object;
    Space *space;
    Context *cx; /* the space's; NULL once the program is finished */
    Func func;
    LIST(Frame) frames;
    Buffers temporaries;
    Buffers bindings; /* the temporaries that hold named values */
    Map symbols;      /* sizes and scalar parameters, by name */
    Map depths;       /* of expressions */
} Builder;

extern const Class builder_class;

Builder *builder_new(void);
Program *builder_finish(Builder *b);

/* Fails if `value` is nested too deeply. Every value that a script makes goes through this. */
Typed builder_admit(Builder *b, Typed value);

/* ---- declare.c ---- */

/* Equal names are one size, which is the scalar parameter of that name if there is one. */
Typed builder_size(Builder *b, const char *name, Dtype dtype);
Typed builder_scalar(Builder *b, const char *name, Dtype dtype);

/* At the top of the function, `size >= constant` becomes that size's least value, which each call
 * checks. Any other assumption is not used. */
void builder_assume(Builder *b, Typed condition);

/* `strides` may be empty, for row-major. */
View *builder_buffer(Builder *b, const char *name, Dtype dtype, Scope scope, const char *storage,
                     Exprs shape, Exprs strides);
View *builder_sub_buffer(Builder *b, const char *name, Dtype dtype, Exprs shape, const View *source,
                         const Range *region);

void require_rank(const View *view, int count);
Typed view_element(Context *cx, const View *view, Exprs indices);

/* Lists the sizes in the function, and fails if one that it uses is in no parameter. */
void settle_sizes(Builder *b);

/* ---- builder.c ---- */

/* Returns the loop's variable as the script sees it, and the loop is then the open statement. */
Typed builder_open_loop(Builder *b, const char *name, Typed start, Typed stop, Typed step);
void builder_open_block(Builder *b, const char *name);
void builder_open_init(Builder *b);
void builder_open_if(Builder *b, Typed condition);
void builder_open_else(Builder *b);
void builder_close(Builder *b);

/* The innermost open statement, which must be of that kind for `what` to stand here. */
Stmt *builder_within(Builder *b, StmtKind kind, const char *what);

Typed builder_axis(Builder *b, const char *name, bool reduces, Range domain, Typed value);
Typed builder_remap(Builder *b, const char *name, bool reduces, Typed loop);
void builder_where(Builder *b, Typed condition);
void builder_list_read(Builder *b, const View *view);

/* The innermost open loop or block, or else the root block. */
void builder_annotate(Builder *b, Annotation annotation);

/* Gives a name to what `value` is now. If it `varies`, the result can be stored to. */
Typed builder_bind(Builder *b, const char *name, Typed value, bool varies);

Stmt *builder_store(Builder *b, const Typed *targets, const Typed *values, int count);
void builder_may_narrow(Builder *b, Stmt *store);
void builder_prefetch(Builder *b, Typed element);

#endif
