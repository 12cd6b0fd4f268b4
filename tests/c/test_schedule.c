/* test_schedule.c: a primitive keeps a function's result, or is refused and changes nothing. */
#include "loops.h"
#include "lower/lower.h"
#include "random.h"
#include "schedule/analysis.h"

static Schedule schedule, *const s = &schedule;
static Floats unscheduled;

/* ---- Functions to schedule, over a matrix x ---- */

static Buffer *x;
static const Expr *m, *n, *i, *j;

static void start(int rows, int columns, bool is_symbolic)
{
    start_function();
    schedule = (Schedule){.cx = cx, .func = &func};
    m = is_symbolic ? size("m", rows) : ix(cx, rows);
    n = is_symbolic ? size("n", columns) : ix(cx, columns);
    i = axis("vi", m);
    j = axis("vj", n);
    x = argument("x", EXPRS(m, n));
}

static const Expr *plus(const Expr *a, const Expr *b)
{
    return ex_binary(cx, OP_ADD, a, b);
}

/* t = x + x, and then y = t + t with the second read at `column`. */
static void through_temporary(const Expr *column, const Expr *mask)
{
    Buffer *t = temporary("t", F32, EXPRS(m, n)), *y = argument("y", EXPRS(m, n));
    assign("t", EXPRS(i, j), AT(t, i, j), plus(AT(x, i, j), AT(x, i, j)));
    assign("y", EXPRS(i, j), AT(y, i, j),
           plus(AT(t, i, j), ex_load(cx, t, EXPRS(i, column).at, mask)));
}

static void pointwise(void)
{
    through_temporary(j, NULL);
}

static void mirrored(void)
{
    through_temporary(ix_sub(cx, ix_offset(cx, n, -1), j), NULL);
}

static void stencil(void)
{
    through_temporary(ix_offset(cx, j, -1), ix_less(cx, ix(cx, 0), j));
}

static void transposed(void)
{
    Buffer *y = argument("y", EXPRS(n, m));
    assign("y", EXPRS(j, i), AT(y, j, i), AT(x, i, j));
}

/* Each row, plus its sum and its maximum. */
static void by_rows(void)
{
    Buffer *sum = temporary("sum", F64, EXPRS(m)), *max = temporary("max", F32, EXPRS(m));
    Buffer *y = argument("y", EXPRS(m, n));
    reduce("sum", EXPRS(i, j), OP_ADD, AT(sum, i), AT(x, i, j));
    reduce("max", EXPRS(i, j), OP_MAX, AT(max, i), AT(x, i, j));
    assign("y", EXPRS(i, j), AT(y, i, j),
           plus(plus(AT(x, i, j), AT(max, i)), ex_cast(cx, F32, AT(sum, i))));
}

static void by_columns(void)
{
    Buffer *y = argument("y", EXPRS(n)), *total = argument("total", EXPRS(ix(cx, 1)));
    reduce("y", EXPRS(i, j), OP_ADD, AT(y, j), AT(x, i, j));
    reduce("total", EXPRS(i, j), OP_MAX, AT(total, ix(cx, 0)), AT(x, i, j));
}

/* In place, each element adds the one above and to the right, so both loops carry a dependence. */
static void wavefront(void)
{
    const Expr *above = ix_offset(cx, i, -1), *right = ix_offset(cx, j, 1);
    const Expr *inside = ex_and(cx, ix_less(cx, ix(cx, 0), i), ix_less(cx, right, n));
    assign("x", EXPRS(i, j), AT(x, i, j),
           plus(AT(x, i, j), ex_load(cx, x, EXPRS(above, right).at, inside)));
}

/* t = x, x = 0 and y = t: the value of t cannot be recomputed later. */
static void overwritten(void)
{
    Buffer *t = temporary("t", F32, EXPRS(m, n)), *y = argument("y", EXPRS(m, n));
    assign("t", EXPRS(i, j), AT(t, i, j), AT(x, i, j));
    assign("x", EXPRS(i, j), AT(x, i, j), ex_real(cx, F32, 0));
    assign("y", EXPRS(i, j), AT(y, i, j), AT(t, i, j));
}

static void three_steps(void)
{
    mirrored();
    Buffer *y = LAST(func.params).buffer, *z = argument("z", EXPRS(m, n));
    assign("z", EXPRS(i, j), AT(z, i, j), plus(AT(y, i, j), AT(x, i, j)));
}

typedef void Writer(void);

static void write(Writer *writer, int rows, int columns, bool is_symbolic)
{
    start(rows, columns, is_symbolic);
    writer();
    unscheduled = run(&func);
}

/* ---- Checks ---- */

static bool gives_same_result(const Func *program)
{
    Floats got = run(program);
    return got.count == 0 || memcmp(got.at, unscheduled.at, sizeof(float) * (size_t)got.count) == 0;
}

/* As scheduled, and as lowered for each ISA. */
static void check_result(void)
{
    Catch catch;
    ON_FAILURE (catch) {
        fprintf(stderr, "m = %ld, n = %ld\n%s%s", (long)estimate(cx, m), (long)estimate(cx, n),
                trace_text(s), func_text(cx, &func));
        CHECK(!"the schedule to keep the result");
    }
    verify_func(cx, &func, "schedule");
    EXPECT(gives_same_result(&func));
    for (Isa isa = ISA_GENERIC; isa <= ISA_AVX512; isa++) {
        Target target = target_for(isa);
        Func lowered = {.body = body_copy(cx, func.body)};
        EACH (param, func.params)
            PUSH(&cx->arena, lowered.params, *param);
        lower_func(cx, &target, &lowered, true);
        EXPECT(gives_same_result(&lowered));
    }
    catch_end(&catch);
}

static const char *state_text(void)
{
    return format(&cx->arena, "%s%s", func_text(cx, &func), trace_text(s));
}

#define CHECK_REFUSED(text, statement)                    \
    do {                                                  \
        const char *before_ = state_text();               \
        CHECK_FAILS(PLAIT_ERR_SCHEDULE, text, statement); \
        CHECK(strcmp(before_, state_text()) == 0);        \
    } while (0)

static Stmt *block(const char *name)
{
    return sch_get_block(s, name);
}

static Stmt *loop(const char *block_name, int depth)
{
    return sch_get_loops(s, block(block_name)).at[depth];
}

#define LOOPS(...) ((Body){(Stmt *[]){__VA_ARGS__}, COUNT_OF(((Stmt *[]){__VA_ARGS__})), 0})

/* ---- Schedules that are accepted ---- */

static void tile_and_fuse(void)
{
    LoopPair tiles[2];
    for (int k = 0; k < 2; k++) {
        tiles[k] = sch_split(s, loop(k ? "y" : "t", 1), ix(cx, 8));
        sch_reorder(s, LOOPS(tiles[k].outer, loop(k ? "y" : "t", 0)));
    }
    sch_compute_with(s, tiles[0].outer, tiles[1].outer);
    sch_parallel(s, tiles[0].outer);
    sch_unroll(s, tiles[0].inner);
    sch_vectorize(s, tiles[1].inner);
}

/* No factor divides the loop that it splits. */
static void split_thrice(void)
{
    LoopPair parts = sch_split(s, loop("y", 1), ix(cx, 15));
    sch_split(s, sch_split(s, parts.inner, ix(cx, 5)).inner, ix(cx, 2));
    sch_split(s, loop("y", 2), ix(cx, 2));
    sch_parallel(s, parts.outer);
}

static void inline_and_stream(void)
{
    sch_compute_inline(s, block("t"));
    sch_vectorize(s, loop("y", 1));
    sch_interleave(s, loop("y", 1), 2);
    sch_stream(s, block("y"));
    sch_prefetch(s, block("y"), x, 0, ix(cx, 1));
    CHECK(blocks_in(cx, func.body).count == 1);
}

static void pack_tiles(void)
{
    LoopPair rows = sch_split(s, loop("y", 1), ix(cx, 20));
    LoopPair columns = sch_split(s, loop("y", 0), ix(cx, 24));
    sch_reorder(s, LOOPS(rows.outer, columns.inner));
    Body copy = sch_get_loops(s, sch_pack(s, block("y"), x, rows.outer));
    sch_vectorize(s, copy.at[3]);
    sch_vectorize(s, copy.at[2]);
}

static void sum_in_parts(void)
{
    LoopPair parts = sch_split(s, loop("sum", 1), ix(cx, 20));
    sch_reorder(s, LOOPS(parts.outer, loop("sum", 0)));
    Stmt *partial = sch_rfactor(s, block("sum"), LOOPS(parts.outer));
    sch_narrow(s, partial);
    sch_parallel(s, parts.outer);
    sch_vectorize(s, parts.inner);
    sch_compute_with(s, loop("max", 0), loop("y", 0));
}

static void accepted_schedules_keep_the_result(void)
{
    static const struct {
        Writer *writer, *schedule;
    } cases[] = {{pointwise, tile_and_fuse},
                 {mirrored, split_thrice},
                 {stencil, inline_and_stream},
                 {transposed, pack_tiles},
                 {by_rows, sum_in_parts}};
    static const int shapes[][2] = {{3, 37}, {40, 48}, {17, 7}, {1, 1}, {0, 5}, {5, 0}};
    for (int c = 0; c < COUNT_OF(cases); c++) {
        for (int k = 0; k < 2 * COUNT_OF(shapes); k++) {
            write(cases[c].writer, shapes[k / 2][0], shapes[k / 2][1], k % 2);
            cases[c].schedule();
            check_result();
        }
    }
}

static void the_trace_lists_the_steps(void)
{
    write(by_rows, 3, 37, false);
    block("max"); /* not used, so not listed */
    sch_vectorize(s, sch_split(s, loop("y", 1), ix(cx, 8)).inner);
    CHECK(strcmp(trace_text(s), "b0 = sch.get_block(\"y\")\n"
                                "l1, l2 = sch.get_loops(b0)\n"
                                "l3, l4 = sch.split(l2, 8)\n"
                                "sch.vectorize(l4)\n") == 0);
}

/* ---- Schedules that are refused ---- */

static void reading_other_columns_prevents_fusion(Writer *writer)
{
    write(writer, 5, 37, false);
    Buffer *t = sole_store(block("t"))->store.targets.at[0]->buffer;
    sch_compute_with(s, loop("t", 0), loop("y", 0));
    CHECK_REFUSED("block 'y' needs 't' from other iterations of block 't'",
                  sch_compute_with(s, loop("t", 1), loop("y", 1)));
    CHECK_REFUSED("reads 't' at more than one index", sch_pack(s, block("y"), t, loop("y", 0)));
}

static void dependences_are_respected(void)
{
    write(wavefront, 5, 37, true);
    CHECK_REFUSED("parallel: block 'x' writes x[i, j], which 'x' may touch in another iteration",
                  sch_parallel(s, loop("x", 0)));
    CHECK_REFUSED("iteration of loop 'j'", sch_vectorize(s, loop("x", 1)));
    CHECK_REFUSED("reorder: block 'x' writes", sch_reorder(s, LOOPS(loop("x", 1), loop("x", 0))));

    reading_other_columns_prevents_fusion(mirrored);
    reading_other_columns_prevents_fusion(stencil);

    write(overwritten, 5, 37, false);
    CHECK_REFUSED("block 'x' changes 'x', on which block 't'", sch_compute_inline(s, block("t")));
    sch_compute_with(s, loop("t", 0), loop("x", 0));
    CHECK_REFUSED("block 'x' writes 'x' inside loop 'i'", sch_pack(s, block("t"), x, loop("t", 0)));

    write(three_steps, 5, 37, false);
    CHECK_REFUSED("a block between them", sch_compute_with(s, loop("t", 0), loop("z", 0)));
}

static void reductions_are_respected(void)
{
    write(by_rows, 3, 37, false);
    CHECK_REFUSED("block 'sum' reduces over loop 'j'; rfactor", sch_parallel(s, loop("sum", 1)));
    CHECK_REFUSED("and not reduce", sch_compute_inline(s, block("sum")));
    CHECK_REFUSED("reads back what it writes", sch_stream(s, block("sum")));
    CHECK_REFUSED("does not sum float32", sch_narrow(s, block("max")));
    CHECK_REFUSED("'y' is not a reduction", sch_rfactor(s, block("y"), LOOPS(loop("y", 1))));
    CHECK_REFUSED("not a reduce loop", sch_rfactor(s, block("sum"), LOOPS(loop("sum", 0))));

    sch_compute_with(s, loop("sum", 0), loop("max", 0));
    sch_compute_with(s, loop("sum", 0), loop("y", 0));
    CHECK_REFUSED("block 'y' needs 'max'", sch_compute_with(s, loop("max", 1), loop("y", 1)));
    CHECK_REFUSED("holds more than the next", sch_reorder(s, LOOPS(loop("y", 1), loop("y", 0))));
    sch_compute_with(s, loop("sum", 1), loop("max", 1));
    CHECK_REFUSED("shares its reduce loop", sch_rfactor(s, block("sum"), LOOPS(loop("sum", 1))));
    check_result();
}

static void misuse_is_named(void)
{
    write(pointwise, 3, 37, true);
    Stmt *rows = loop("t", 0), *columns = loop("t", 1);
    CHECK_REFUSED("no block is named 'u'; there are t, y", block("u"));
    CHECK_REFUSED("'t' is not a loop", sch_parallel(s, block("t")));
    CHECK_REFUSED("the factor n of loop 'i' may be below 1", sch_split(s, rows, n));
    CHECK_REFUSED("is m, not a constant", sch_unroll(s, rows));
    CHECK_REFUSED("vectorize loop 'j' first", sch_interleave(s, columns, 2));
    CHECK_REFUSED("given twice", sch_reorder(s, LOOPS(rows, rows)));
    CHECK_REFUSED("not nested", sch_reorder(s, LOOPS(rows, loop("y", 1))));
    CHECK_REFUSED("must come after the first", sch_compute_with(s, loop("y", 0), rows));
    CHECK_REFUSED("must write one temporary", sch_compute_inline(s, block("y")));
    CHECK_REFUSED("'y' does not read 'x'", sch_pack(s, block("y"), x, loop("y", 0)));
    CHECK_REFUSED("is not around block 't'", sch_pack(s, block("t"), x, loop("y", 0)));
    CHECK_REFUSED("axis 2 must be one of them", sch_prefetch(s, block("t"), x, 2, n));

    LoopPair pair = sch_split(s, rows, ix(cx, 2));
    CHECK_REFUSED("'i' was replaced", sch_parallel(s, rows));
    CHECK_REFUSED("extents or their kinds differ", sch_compute_with(s, pair.outer, loop("y", 0)));
    sch_parallel(s, pair.outer);
    CHECK_REFUSED("mark loops last", sch_split(s, pair.outer, ix(cx, 2)));
    check_result();
}

/* ---- Random schedules ---- */

static Stmt *any_of(Body body)
{
    return body.at[random_below(body.count)];
}

static void apply_any_primitive(void)
{
    Body blocks = blocks_in(cx, func.body);
    Stmt *chosen = block(name_of(any_of(blocks)));
    Body loops = sch_get_loops(s, chosen),
         others = sch_get_loops(s, block(name_of(any_of(blocks))));
    int depth = random_below(loops.count);
    Stmt *one = loops.at[depth];
    Exprs loads = loads_in(s, sole_store(chosen));
    switch (random_below(16)) {
    case 0:
    case 1: sch_split(s, one, ix(cx, (int[]){1, 2, 3, 4, 8, 20}[random_below(6)])); break;
    case 2:
    case 3: sch_reorder(s, LOOPS(one, any_of(loops))); break;
    case 4: sch_parallel(s, one); break;
    case 5: sch_vectorize(s, random_below(2) ? one : LAST(loops)); break;
    case 6: sch_interleave(s, LAST(loops), 1 + random_below(4)); break;
    case 7: sch_unroll(s, one); break;
    case 8: sch_compute_inline(s, chosen); break;
    case 9: sch_rfactor(s, chosen, LOOPS(one)); break;
    case 10: random_below(2) ? sch_narrow(s, chosen) : sch_stream(s, chosen); break;
    case 11:
        sch_pack(s, chosen, loads.count ? loads.at[random_below(loads.count)]->buffer : x, one);
        break;
    default:
        for (depth = 0; depth + 1 < loops.count && depth + 1 < others.count; depth++)
            if (loops.at[depth] != others.at[depth])
                break;
        sch_compute_with(s, loops.at[depth], others.at[depth]);
    }
}

static bool try_any_primitive(void)
{
    const char *before = state_text();
    Catch catch;
    ON_FAILURE (catch) {
        CHECK(plait_error_status() == PLAIT_ERR_SCHEDULE && strcmp(before, state_text()) == 0);
        return false;
    }
    apply_any_primitive();
    catch_end(&catch);
    return true;
}

static void random_schedules_keep_the_result(int seed)
{
    static Writer *const writers[] = {pointwise, mirrored,   stencil,   transposed,  by_rows,
                                      by_rows,   by_columns, wavefront, overwritten, three_steps};
    static const int extents[] = {0, 1, 2, 3, 4, 6, 8, 9, 16, 19};
    random_seed(seed);
    int rows = extents[random_below(COUNT_OF(extents) - 3)];
    int columns = extents[random_below(COUNT_OF(extents))];
    write(writers[seed % COUNT_OF(writers)], rows, columns, random_below(2));
    for (int accepted = 0, tries = 0; accepted < 7 && tries < 30; tries++) {
        if (try_any_primitive()) {
            check_result();
            accepted++;
        }
    }
}

int main(void)
{
    Catch catch;
    ON_FAILURE (catch)
        CHECK(!"no failure");
    accepted_schedules_keep_the_result();
    the_trace_lists_the_steps();
    dependences_are_respected();
    reductions_are_respected();
    misuse_is_named();
    for (int seed = 0; seed < seed_count(1000); seed++)
        random_schedules_keep_the_result(seed);
    catch_end(&catch);
    start_function();
}
