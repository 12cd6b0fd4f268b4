/* test_checks.c: the verifier and the interpreter catch the faults that they are there to catch. */
#include "loops.h"

static Buffer *x, *y;
static const Expr *i;

/* x and y of 8 elements, and an axis over them. */
static void start(void)
{
    start_function();
    i = axis("vi", ix(cx, 8));
    x = argument("x", EXPRS(ix(cx, 8)));
    y = argument("y", EXPRS(ix(cx, 8)));
}

/* A node that the builders would refuse. */
static const Expr *raw(Op op, Type type, Bits payload, Exprs in)
{
    return ex_intern(cx, op, type, payload, in.at, in.count);
}

static void check_malformed(const char *message, const Expr *target, const Expr *value)
{
    Body before = func.body;
    assign("y", EXPRS(i), target, value);
    CHECK_FAILS(PLAIT_ERR_INTERNAL, message, verify_func(cx, &func, "a test"));
    func.body = before;
}

static void the_verifier_finds_malformed_functions(void)
{
    start();
    const Expr *a = AT(x, i), *b = AT(y, i), *yes = ex_bool(cx, true), *zero = ix(cx, 0);
    Type real = a->type;
    Buffer *stray = buffer_new(cx, "stray", real, SCOPE_TEMPORARY, x->shape, 1);
    check_malformed("after a test, 'k' is used outside its scope", b, AT(x, axis("k", zero)));
    check_malformed("'stray' is used outside its scope", b, AT(stray, i));
    check_malformed("'y' is given a value of another type", b, ex_cast(cx, F64, a));
    check_malformed("'neg' is stored to", ex_unary(cx, OP_NEG, b), a);
    check_malformed("'x' has an index of the wrong type", b, AT(x, ex_cast(cx, I32, i)));
    check_malformed("has the wrong rank", b, raw(OP_LOAD, real, a->bits, EXPRS(yes, zero, i, i)));
    check_malformed("mask of the wrong type", b, raw(OP_LOAD, real, a->bits, EXPRS(i, zero, i)));
    check_malformed("read as another dtype", b,
                    raw(OP_LOAD, scalar_type(F64), a->bits, EXPRS(yes, zero, i)));
    check_malformed("'+' mixes types", b, raw(OP_ADD, real, 0, EXPRS(a, i)));
    check_malformed("'+' mixes lane counts", b, raw(OP_ADD, real, 0, EXPRS(a, ex_splat(cx, a, 4))));
    check_malformed("'+' has the wrong number of operands", b, raw(OP_ADD, real, 0, EXPRS(a)));
    check_malformed("'&' does not take that dtype", b, raw(OP_AND, real, 0, EXPRS(a, b)));
    check_malformed("condition that is not bool", b, raw(OP_SELECT, real, 0, EXPRS(a, a, b)));

    Stmt *block = assign("y", EXPRS(i), b, a);
    verify_func(cx, &func, "a test");
    PUSH(&cx->arena, func.body, stmt_store(cx, AT(y, block->block.axes.at[0].binding), a));
    CHECK_FAILS(PLAIT_ERR_INTERNAL, "outside its scope", verify_func(cx, &func, "a test"));
}

#define CHECK_FAULT(message) CHECK_FAILS(PLAIT_ERR_INTERNAL, message, run(&func))

static void the_interpreter_finds_bad_accesses(void)
{
    start();
    assign("y", EXPRS(i), AT(y, i), AT(x, ix_offset(cx, i, 1)));
    CHECK_FAULT("element 8 of 'x' is out of bounds");

    start();
    assign("y", EXPRS(i), AT(y, ix_offset(cx, i, -1)), AT(x, i));
    CHECK_FAULT("element -1 of 'y' is out of bounds");

    start();
    const Expr *before = ix_offset(cx, i, -1);
    assign("y", EXPRS(i), AT(y, i), ex_load(cx, x, &before, ix_less(cx, ix(cx, 0), i)));
    Floats all = run(&func);
    CHECK(all.at[8] == 0);
    for (int k = 0; k < 7; k++)
        CHECK(all.at[9 + k] == all.at[k]);

    start();
    Buffer *t = temporary("t", F32, EXPRS(ix(cx, 2), ix(cx, 4)));
    assign("t", EXPRS(i), AT(t, ix(cx, 0), i), AT(x, i));
    CHECK_FAULT("index 4 is out of bounds for axis 1 of 't'");

    start();
    t = temporary("t", F32, EXPRS(ix(cx, 8)));
    assign("t", EXPRS(i), AT(t, ix_min(cx, i, ix(cx, 6))), AT(x, i));
    assign("y", EXPRS(i), AT(y, i), AT(t, i));
    CHECK_FAULT("element 7 of 't' is read before it is written");
}

/* Positions are min(i + offset, 7). */
static void copy_in_parallel(int written, int read)
{
    start();
    const Expr *last = ix(cx, 7);
    assign("y", EXPRS(i), AT(y, ix_min(cx, ix_offset(cx, i, written), last)),
           AT(read < 0 ? x : y, ix_min(cx, ix_offset(cx, i, abs(read)), last)));
    LAST(func.body)->loop.kind = LOOP_PARALLEL;
}

static void the_interpreter_finds_races(void)
{
    copy_in_parallel(1, -1); /* two writes */
    CHECK_FAULT("element 7 of 'y' is raced for");
    copy_in_parallel(0, 1); /* a read, then a write */
    CHECK_FAULT("element 1 of 'y' is raced for");
    copy_in_parallel(1, 0); /* a write, then a read */
    CHECK_FAULT("element 1 of 'y' is raced for");
    copy_in_parallel(0, -1); /* two reads */
    Floats all = run(&func);
    CHECK(all.at[14] == all.at[7] && all.at[15] == all.at[7]);
}

int main(void)
{
    Catch catch;
    ON_FAILURE (catch)
        CHECK(!"no failure");
    the_verifier_finds_malformed_functions();
    the_interpreter_finds_bad_accesses();
    the_interpreter_finds_races();
    catch_end(&catch);
    start_function();
}
