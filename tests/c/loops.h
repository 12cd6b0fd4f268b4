/* loops.h: write small functions of the loop IR by hand, and interpret them on fixed data. */
#ifndef PLAIT_TESTS_LOOPS_H
#define PLAIT_TESTS_LOOPS_H

#include "check.h"
#include "interp/interp.h"
#include "ir/evaluate.h"
#include "ir/index.h"
#include "ir/print.h"
#include "ir/verify.h"

/* The function in hand. Every buffer of it holds float32, unless it is a sum's state. */
static Context context, *const cx = &context;
static Func func;

#define EXPRS(...) \
    ((Exprs){(const Expr *[]){__VA_ARGS__}, COUNT_OF(((const Expr *[]){__VA_ARGS__})), 0})
#define AT(buffer, ...) ex_load(cx, buffer, (const Expr *[]){__VA_ARGS__}, NULL)

static inline void start_function(void)
{
    arena_free(&cx->arena);
    context = (Context){0};
    func = (Func){0};
}

/* A parameter that will be passed `value`. */
static inline const Expr *size(const char *name, int64_t value)
{
    PUSH(&cx->arena, func.params, (Param){.var = ex_size_var(cx, name, 0, value)});
    return LAST(func.params).var;
}

static inline Buffer *argument(const char *name, Exprs shape)
{
    Buffer *buffer = buffer_new(cx, name, scalar_type(F32), SCOPE_ARGUMENT, shape.at, shape.count);
    PUSH(&cx->arena, func.params, (Param){.buffer = buffer});
    return buffer;
}

static inline Buffer *temporary(const char *name, Dtype dtype, Exprs shape)
{
    Buffer *buffer =
        buffer_new(cx, name, scalar_type(dtype), SCOPE_TEMPORARY, shape.at, shape.count);
    body_insert(cx, &func.body, 0, stmt_allocate(cx, buffer));
    return buffer;
}

/* Its loops are named without the first letter: `vi` gives `i`. */
static inline const Expr *axis(const char *name, const Expr *extent)
{
    return ex_loop_var(cx, name, extent);
}

/* A block in loops of its own. The axes that `target` does not name reduce, if the store does. */
static inline Stmt *nest(const char *name, Exprs axes, Stmt *store)
{
    Stmt *block = stmt_new(cx, (Stmt){STMT_BLOCK, body_of(cx, store),
                                      .block = {name, .predicate = ex_bool(cx, true)}});
    const Reducer *reducer = store->store.reducer;
    if (reducer)
        block->otherwise = body_of(cx, reducer_init(cx, reducer, store->store.targets));
    EACH (var, axes) {
        const Expr *loop = ex_loop_var(cx, (*var)->var->name + 1, (*var)->var->extent);
        bool reduces = reducer && !depends_on(cx, store->store.targets.at[0], *var);
        PUSH(&cx->arena, block->block.axes, (Axis){*var, loop, reduces});
    }
    Stmt *outermost = block;
    for (int i = axes.count - 1; i >= 0; i--)
        outermost = stmt_loop(cx, block->block.axes.at[i].binding, body_of(cx, outermost));
    PUSH(&cx->arena, func.body, outermost);
    return block;
}

static inline Stmt *assign(const char *name, Exprs axes, const Expr *target, const Expr *value)
{
    return nest(name, axes, stmt_store(cx, target, value));
}

static inline Stmt *reduce(const char *name, Exprs axes, Op op, const Expr *state, const Expr *term)
{
    Dtype dtype = state->type.dtype;
    const Expr *identity = ex_const(cx, state->type, op == OP_ADD ? 0 : bits_lowest(dtype));
    Reducer *reducer = reducer_new(cx, op, identity);
    reducer->may_narrow = dtype == F64;
    term = ex_cast(cx, dtype, term);
    return nest(name, axes, reducer_update(cx, reducer, EXPRS(state), &term));
}

typedef LIST(float) Floats;

/* The contents of all the buffers, end to end, after running `program`, which has the parameters
 * of `func`. They start as small integers, so that sums are exact in any order. */
static inline Floats run(const Func *program)
{
    plait_word args[func.params.count];
    Span spans[func.params.count];
    Floats all = {0};
    for (int i = 0; i < func.params.count; i++) {
        Param param = func.params.at[i];
        args[i].integer = param.var ? param.var->var->hint : all.count;
        int64_t count = param.var ? 0 : estimate(cx, buffer_bytes(cx, param.buffer)) / 4;
        for (; count > 0; count--)
            PUSH(&cx->arena, all, (float)(hash_mix(1, (uint64_t)all.count) % 19) - 9);
    }
    for (int i = func.params.count - 1, end = all.count; i >= 0; i--) {
        if (func.params.at[i].var)
            continue;
        int start = (int)args[i].integer;
        spans[i] = (Span){(char *)(all.at + start), (char *)(all.at + end)};
        args[i].pointer = spans[i].low;
        end = start;
    }
    interpret(cx, program, args, spans);
    return all;
}

#endif
