#include "lower/tile.h"

#include "ir/index.h"
#include "lower/widen.h"

enum { MAX_SIDE = 16 };

static const Expr *vector_at(Context *cx, const Expr *load, const Stmt *outer, const Expr *row,
                             const Expr *column, int lanes)
{
    const Expr *index = substitute(cx, load->in[LOAD_INDICES], outer->loop.var, row);
    index = substitute(cx, index, outer->body.at[0]->loop.var, column);
    return ex_vector_load(cx, load->buffer, index, ix(cx, 1), all_lanes(cx, lanes));
}

/* Each round swaps the off-diagonal blocks of one size. */
static void transpose(Context *cx, const Expr **vectors, int side)
{
    for (int size = side / 2; size > 0; size /= 2) {
        Bits low[MAX_SIDE], high[MAX_SIDE];
        for (int lane = 0; lane < side; lane++) {
            low[lane] = (Bits)(lane & size ? side + lane - size : lane);
            high[lane] = (Bits)(lane & size ? side + lane : lane + size);
        }
        for (int i = 0; i < side; i++) {
            if (i & size)
                continue;
            const Expr *a = vectors[i], *b = vectors[i + size];
            vectors[i] = shuffle(cx, a, b, low);
            vectors[i + size] = shuffle(cx, a, b, high);
        }
    }
}

static Stmt *copy_tile(Context *cx, const Stmt *outer, const Expr *row, const Expr *column,
                       int side)
{
    const Stmt *copy = outer->body.at[0]->body.at[0];
    const Expr *vectors[MAX_SIDE];
    for (int i = 0; i < side; i++)
        vectors[i] =
            vector_at(cx, copy->store.values.at[0], outer, row, ix_offset(cx, column, i), side);
    transpose(cx, vectors, side);
    Stmt *store = stmt_new(cx, (Stmt){.kind = STMT_STORE});
    for (int i = 0; i < side; i++) {
        PUSH(&cx->arena, store->store.targets,
             vector_at(cx, copy->store.targets.at[0], outer, ix_offset(cx, row, i), column, side));
        PUSH(&cx->arena, store->store.values, vectors[i]);
    }
    return store;
}

/* Tiles along one loop. The last is shifted inwards, since copying twice does no harm. */
static const Expr *tile_start(Context *cx, const Stmt *loop, int side, const Expr **var)
{
    const Expr *extent = loop->loop.extent;
    *var = ex_loop_var(cx, loop->loop.var->var->name, ix_ceil_div(cx, extent, ix(cx, side)));
    return ix_min(cx, ix_scale(cx, *var, side), ix_offset(cx, extent, -side));
}

Body lower_tile_copy(Context *cx, const Target *target, const Stmt *outer)
{
    const Stmt *inner = outer->body.count == 1 ? outer->body.at[0] : NULL;
    if (!inner || inner->kind != STMT_LOOP || inner->loop.kind != LOOP_VECTORIZED)
        return (Body){0};
    Stmt *by_rows = stmt_copy(cx, outer);
    by_rows->loop.kind = LOOP_SERIAL;
    const Stmt *copy = inner->body.at[0];
    if (inner->body.count != 1 || copy->kind != STMT_STORE || copy->store.targets.count != 1 ||
        !is_contiguous(cx, copy->store.values.at[0], outer->loop.var) ||
        !is_contiguous(cx, copy->store.targets.at[0], inner->loop.var) ||
        copy->store.values.at[0]->buffer == copy->store.targets.at[0]->buffer ||
        depends_on(cx, inner->loop.extent, outer->loop.var))
        return body_of(cx, by_rows);

    int side = target->vector_bytes / dtype_size(copy->store.targets.at[0]->type.dtype);
    side = side < MAX_SIDE ? side : MAX_SIDE;
    const Expr *row_var, *column_var;
    const Expr *row = tile_start(cx, outer, side, &row_var);
    const Expr *column = tile_start(cx, inner, side, &column_var);
    Body tiles = body_of(cx, copy_tile(cx, outer, row, column, side));
    tiles = body_repeated(cx, column_var, body_repeated(cx, row_var, tiles));

    const Expr *last = ix(cx, side - 1);
    const Expr *fits =
        ex_and(cx, ix_less(cx, last, outer->loop.extent), ix_less(cx, last, inner->loop.extent));
    if (is_const(fits))
        return is_true(fits) ? tiles : body_of(cx, by_rows);
    by_rows->body.at[0]->loop.kind = LOOP_SERIAL;
    Stmt *choice = stmt_if(cx, fits, tiles);
    choice->otherwise = body_of(cx, by_rows);
    return body_of(cx, choice);
}
