/* specialize.c: fit a program to a variant, as the one kernel of its host program. */
#include "driver/variant.h"

#include "ir/index.h"

static const Expr *move_load(Rewriter *rewriter, const Expr *e)
{
    Buffer *moved = e->op == OP_LOAD ? map_get(rewriter->state, e->buffer) : NULL;
    return moved ? ex_load(rewriter->cx, moved, e->in + LOAD_INDICES, e->in[LOAD_MASK]) : e;
}

typedef struct {
    Context *cx;
    Func *host, kernel;
    Exprs args;
    Map moved; /* by the program's buffer */
    Rewriter rewriter;
} Specializer;

static void pass(Specializer *s, Param param, const Expr *arg)
{
    PUSH(&s->cx->arena, s->kernel.params, param);
    PUSH(&s->cx->arena, s->args, arg);
}

static void add_tensor(Specializer *s, const Buffer *declared, const Expr **strides)
{
    Context *cx = s->cx;
    Buffer *strided = arena_copy(&cx->arena, declared, sizeof *declared);
    strided->strides = strides;
    map_put(&cx->arena, &s->moved, declared, strided);
    const Expr *count = ix_product(cx, declared->shape, declared->rank), *first = ix(cx, 0);
    Buffer *flat = buffer_new(cx, declared->name, declared->type, SCOPE_ARGUMENT, &count, 1);
    PUSH(&cx->arena, s->host->params, (Param){.buffer = flat});
    pass(s, (Param){.buffer = strided}, ex_load(cx, flat, &first, NULL));
}

/* Callers pass every float as a float64. */
static void add_scalar(Specializer *s, const Expr *declared)
{
    Dtype dtype = declared->type.dtype;
    const Expr *var = declared;
    if (dtype_is(dtype, KIND_FLOAT)) {
        var = ex_var(s->cx, declared->var->name, scalar_type(F64));
        rewrite_as(&s->rewriter, declared, ex_cast(s->cx, dtype, var));
    }
    PUSH(&s->cx->arena, s->host->params, (Param){.var = var});
    pass(s, (Param){.var = var}, var);
}

Func specialize_program(const Module *module, Variant *variant)
{
    Context *cx = &variant->cx;
    const Func *program = &module->program->func;
    Specializer s = {.cx = cx, .host = &variant->host, .kernel.annotations = program->annotations};
    s.rewriter = (Rewriter){.cx = cx, .visit = move_load, .state = &s.moved};
    NodeSet symbols = {0};
    EACH (size, module->sizes)
        collect_nodes(cx, &symbols, *size);
    for (int i = 0; i < module->params.count; i++) {
        const Parameter *param = &module->params.at[i];
        if (!param->buffer) {
            add_scalar(&s, param->var);
            continue;
        }
        add_tensor(&s, param->buffer, variant->strides[i]);
        for (int axis = 0; axis < param->buffer->rank; axis++)
            collect_nodes(cx, &symbols, variant->strides[i][axis]);
    }
    EACH (symbol, symbols.list)
        if ((*symbol)->op == OP_VAR && position_in(s.args, *symbol) < 0)
            pass(&s, (Param){.var = *symbol}, *symbol);
    s.kernel.body = body_copy(cx, program->body);
    body_rewrite(&s.rewriter, s.kernel.body);
    s.host->body = body_of(cx, stmt_new(cx, (Stmt){.kind = STMT_CALL, .call = {0, s.args}}));
    return s.kernel;
}
