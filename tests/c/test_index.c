/* test_index.c: index arithmetic against brute force, on random expressions. */
#include "check.h"
#include "ir/evaluate.h"
#include "ir/index.h"
#include "ir/print.h"
#include "ir/walk.h"
#include "random.h"

enum { POINTS = 160, STEPS = 24, LARGEST = 1 << 12 };

/* An expression, and what plain arithmetic gives for it at each point. It has no value where it
 * divides by zero, or names the variable of an empty loop. */
typedef struct {
    const Expr *e;
    int64_t values[POINTS];
    bool is_defined[POINTS];
} Sample;

typedef struct {
    Context cx;
    LIST(const Sample *) samples;
    Exprs vars;
    Map points[POINTS];
} Space;

static Sample *new_sample(Space *s, const Expr *e)
{
    Sample *sample = NEW(&s->cx.arena, Sample, 1);
    sample->e = e;
    return sample;
}

static const Sample *constant(Space *s, int64_t value)
{
    Sample *sample = new_sample(s, ix(&s->cx, value));
    for (int p = 0; p < POINTS; p++) {
        sample->values[p] = value;
        sample->is_defined[p] = true;
    }
    return sample;
}

/* A variable in [least, least + count), and often at one of the ends. */
static void add_variable(Space *s, const Expr *var, int64_t least, const Sample *count)
{
    Sample *sample = new_sample(s, var);
    for (int p = 0; p < POINTS; p++) {
        sample->is_defined[p] = count->is_defined[p] && count->values[p] > 0;
        int last = sample->is_defined[p] ? (int)count->values[p] - 1 : 0;
        sample->values[p] = least + (int[]){0, last, random_below(last + 1)}[random_below(3)];
        assign_value(&s->cx.arena, &s->points[p], var, (Bits)sample->values[p]);
    }
    PUSH(&s->cx.arena, s->samples, sample);
    PUSH(&s->cx.arena, s->vars, var);
}

static const Sample *any_sample(Space *s)
{
    static const int constants[] = {-8, -3, -1, 0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
    if (random_below(3) == 0)
        return constant(s, constants[random_below(COUNT_OF(constants))]);
    return random_below(3) ? s->samples.at[random_below(s->samples.count)] : LAST(s->samples);
}

static int64_t plain(Op op, int64_t a, int64_t b)
{
    switch (op) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_MIN: return a < b ? a : b;
    case OP_MAX: return a > b ? a : b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    case OP_MOD: return (a % b + b) % b;
    default: return (a - plain(OP_MOD, a, b)) / b;
    }
}

/* NULL if a divisor may be negative, or the numbers grow large. */
static const Sample *combine(Space *s, Op op, const Sample *a, const Sample *b)
{
    bool divides = op == OP_FLOORDIV || op == OP_MOD;
    if (divides && !prove_nonnegative(&s->cx, b->e))
        return NULL;
    if (op == OP_MUL && ix_terms(&s->cx, a->e).count * ix_terms(&s->cx, b->e).count > 6)
        return NULL;
    Sample *sample = new_sample(s, ex_binary(&s->cx, op, a->e, b->e));
    for (int p = 0; p < POINTS; p++) {
        sample->is_defined[p] = a->is_defined[p] && b->is_defined[p] && !(divides && !b->values[p]);
        sample->values[p] = sample->is_defined[p] ? plain(op, a->values[p], b->values[p]) : 0;
        if (llabs(sample->values[p]) > LARGEST)
            return NULL;
    }
    return nodes_of(&s->cx, sample->e).count < 24 ? sample : NULL;
}

static void check_sample(Space *s, const Sample *sample, Op op, const Sample *a, const Sample *b)
{
    Context *cx = &s->cx;
    const Expr *e = sample->e;
    bool is_nonnegative = e->type.dtype == INDEX && prove_nonnegative(cx, e);
    for (int p = 0; p < POINTS; p++) {
        int64_t value = sample->values[p];
        if (!sample->is_defined[p] ||
            (evaluate(&cx->arena, &s->points[p], e) == value && e->min <= value &&
             value <= e->max && (value >= 0 || !is_nonnegative)))
            continue;
        fprintf(stderr, "(%s) %s (%s) became %s, but is %ld where", expr_text(cx, a->e),
                op_info[op].text, expr_text(cx, b->e), expr_text(cx, e), (long)value);
        EACH (var, s->vars)
            fprintf(stderr, " %s=%ld", (*var)->var->name,
                    (long)evaluate(&cx->arena, &s->points[p], *var));
        CHECK(!"its value, bounds and sign to hold");
    }
}

/* Equal polynomials are one node, so these compare by address. */
static void check_identities(Space *s, const Expr *a, const Expr *b)
{
    Context *cx = &s->cx;
    CHECK(ix_add(cx, a, b) == ix_add(cx, b, a) && ix_sub(cx, ix_add(cx, a, b), b) == a);
    const Expr *var = s->vars.at[random_below(s->vars.count)];
    CHECK(ix_mul(cx, ix_add(cx, a, b), var) == ix_add(cx, ix_mul(cx, var, a), ix_mul(cx, b, var)));

    const Expr *step = ix_coefficient(cx, a, var), *quotient = ix_exact_div(cx, a, b);
    CHECK(!step || !depends_on(cx, step, var));
    CHECK(!step || !depends_on(cx, ix_sub(cx, a, ix_mul(cx, step, var)), var));
    CHECK(!quotient || ix_mul(cx, quotient, b) == a);

    const Expr *sum = ix(cx, 0);
    Exprs terms = ix_terms(cx, a);
    EACH (term, terms)
        sum = ix_add(cx, sum, *term);
    CHECK(sum == a);
}

static void random_expressions_are_sound(int seed)
{
    static const Op ops[] = {OP_ADD, OP_ADD, OP_ADD,      OP_SUB,      OP_SUB,
                             OP_MUL, OP_MUL, OP_FLOORDIV, OP_FLOORDIV, OP_MOD,
                             OP_MIN, OP_MAX, OP_LT,       OP_LT,       OP_LE};
    Space s = {0};
    Context *cx = &s.cx;
    random_seed(seed);
    add_variable(&s, ex_size_var(cx, "n", 0, 0), 0, constant(&s, 20));
    add_variable(&s, ex_size_var(cx, "m", 1, 0), 1, constant(&s, 9));
    if (random_below(2))
        add_variable(&s, ex_size_var(cx, "s", INT64_MIN, 0), -6, constant(&s, 13));
    for (int step = 0; step < STEPS; step++) {
        const Sample *a = any_sample(&s), *b = any_sample(&s);
        if (step < 2 || random_below(10) == 0) {
            const char *name = format(&cx->arena, "i%d{<%s}", step, expr_text(cx, a->e));
            add_variable(&s, ex_loop_var(cx, name, a->e), 0, a);
            continue;
        }
        check_identities(&s, a->e, b->e);
        Op op = ops[random_below(COUNT_OF(ops))];
        const Sample *sample = combine(&s, op, a, b);
        if (sample)
            check_sample(&s, sample, op, a, b);
        if (sample && !op_is(op, COMPARES))
            PUSH(&cx->arena, s.samples, sample);
    }
    arena_free(&cx->arena);
}

/* Soundness would be easy if nothing were proved. Schedules rely on these. */
static void tiles_simplify(void)
{
    Context context = {0}, *cx = &context;
    const Expr *n = ex_size_var(cx, "n", 0, 0), *m = ex_size_var(cx, "m", 1, 0);
    const Expr *i = ex_loop_var(cx, "i", n), *j = ex_loop_var(cx, "j", m);
    const Expr *flat = ix_add(cx, ix_mul(cx, i, m), j), *eight = ix(cx, 8);
    CHECK(ix_div(cx, flat, m) == i && ix_mod(cx, flat, m) == j);
    CHECK(prove_less(cx, flat, ix_mul(cx, n, m)) && !prove_less(cx, flat, n));
    CHECK(ix_div(cx, ix_div(cx, n, eight), eight) == ix_div(cx, n, ix(cx, 64)));
    CHECK(ix_ceil_div(cx, ix_scale(cx, n, 16), eight) == ix_scale(cx, n, 2));
    CHECK(ix_min(cx, i, n) == i && prove_less(cx, ix_min(cx, n, ix(cx, 7)), eight));
    CHECK(ix_coefficient(cx, flat, i) == m && !ix_coefficient(cx, ix_mul(cx, i, i), i));
    CHECK_FAILS(PLAIT_ERR_LIMIT, "64 bits", ix_scale(cx, ix(cx, INT64_MAX / 2), 3));
    arena_free(&cx->arena);
}

int main(void)
{
    Catch catch;
    ON_FAILURE (catch)
        CHECK(!"no failure");
    tiles_simplify();
    for (int seed = 0; seed < seed_count(8000); seed++)
        random_expressions_are_sound(seed);
    catch_end(&catch);
}
