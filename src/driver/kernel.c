#include "driver/kernel.h"

#include "auto/auto.h"
#include "driver/family.h"
#include "graph/translate.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "lower/lower.h"
#include "runtime/machine.h"
#include "runtime/native.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Plan *plan;
    Backend backend;
    Target target;
    KernelSet *kernels;
    Context work;    /* of the kernel in hand */
    Arena arena;     /* lasts for all of them */
    Kernels pending; /* rendered, but not yet compiled */
    Map pending_by_key;
    const char *settings; /* all that code depends on beside its function */
} Maker;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* A kernel that takes over the context `cx`, and lies in it. */
static Kernel *adopt(Maker *m, Context *cx, Kernel made)
{
    Arena *arena = &m->plan->cx->arena;
    PUSH(arena, m->kernels->of_groups, NULL);
    PUSH(arena, m->kernels->made, NULL);
    Kernel *kernel = arena_copy(&cx->arena, &made, sizeof made);
    kernel->cx = *cx;
    *cx = (Context){0};
    return LAST(m->kernels->of_groups) = LAST(m->kernels->made) = kernel;
}

static void start_afresh(Maker *m)
{
    arena_free(&m->work.arena);
    m->work = (Context){0};
}

static Translation translate(Maker *m, const Group *group)
{
    start_afresh(m);
    Translation general = translate_group(&m->work, m->plan, group, NULL);
    bool *pinned = NEW(&m->arena, bool, general.slots.count);
    if (m->backend == BACKEND_CPU || m->backend == BACKEND_CPU_SIM) {
        const char *structure =
            format(&m->work.arena, "%s%s", m->settings, func_text(&m->work, &general.func));
        choose_pinned(structure, general.slots, m->plan->graph->varies, pinned);
    }
    start_afresh(m);
    Translation translation = translate_group(&m->work, m->plan, group, pinned);
    dump_func(&m->work, &translation.func, "translate");
    return translation;
}

/* ---- Interpreted kernels ---- */

static void make_interpreted(Maker *m, Func func)
{
    Schedule schedule = {.cx = &m->work, .func = &func};
    verify_func(&m->work, &func, "translate");
    if (m->backend == BACKEND_CPU_SIM) {
        schedule_for_cpu(&schedule, &m->target);
        verify_func(&m->work, &func, "schedule");
        dump_func(&m->work, &func, "schedule");
    }
    Kernel made = {
        .trace = trace_text(&schedule), .loops = func_text(&m->work, &func), .source = ""};
    if (m->backend == BACKEND_CPU_SIM)
        lower_func(&m->work, &m->target, &func, true);
    made.func = func;
    adopt(m, &m->work, made);
}

/* ---- Compiled kernels ---- */

/* The host program alone, so that the rest of the IR can be freed. */
static Func outline(Context *cx, const Func *func)
{
    Rewriter importer = {.cx = cx, .imports = true};
    Func host = {.repeats_stores = func->repeats_stores};
    EACH (param, func->params) {
        const Expr *var = param->var ? ex_var(cx, "parameter", param->var->type) : NULL;
        if (var)
            rewrite_as(&importer, param->var, var);
        PUSH(&cx->arena, host.params, (Param){.var = var});
    }
    EACH (each, func->body) {
        const Stmt *stmt = *each;
        if (stmt->kind == STMT_ALLOCATE) {
            const Buffer *buffer = stmt->allocate.buffer;
            const Expr *count = rewrite(&importer, buffer->shape[0]);
            PUSH(
                &cx->arena, host.body,
                stmt_allocate(cx, buffer_new(cx, "shared", buffer->type, SCOPE_SHARED, &count, 1)));
            continue;
        }
        Stmt launch = {.kind = STMT_LAUNCH};
        launch.launch.extent = rewrite(&importer, stmt->launch.extent);
        launch.launch.work = rewrite(&importer, stmt->launch.work);
        launch.launch.scratch_bytes = rewrite(&importer, stmt->launch.scratch_bytes);
        PUSH(&cx->arena, host.body, stmt_new(cx, launch));
    }
    return host;
}

static void make_compiled(Maker *m, Func func)
{
    Context *cx = &m->work;
    Schedule schedule = {.cx = cx, .func = &func};
    const char *unscheduled = func_text(cx, &func);
    schedule_for_cpu(&schedule, &m->target);
    const char *trace = trace_text(&schedule);
    const char *key = format(&m->arena, "%s%s%s", m->settings, unscheduled, trace);
    struct MapEntry *entry = map_text_entry(&m->arena, &m->pending_by_key, key);
    Kernel *kernel = entry->key ? (Kernel *)entry->value : find_kernel(key);
    if (kernel) {
        *entry = (struct MapEntry){key, kernel, entry->hash};
        PUSH(&m->plan->cx->arena, m->kernels->of_groups, kernel);
        return;
    }
    dump_func(cx, &func, "schedule");
    const char *loops = func_text(cx, &func);
    lower_func(cx, &m->target, &func, false);

    kernel = adopt(m, &(Context){0}, (Kernel){0});
    Arena *kept = &kernel->cx.arena;
    kernel->func = outline(&kernel->cx, &func);
    kernel->name =
        format(kept, "kernel_%016" PRIx64,
               hash_bytes(hash_bytes(0, trace, strlen(trace)), unscheduled, strlen(unscheduled)));
    kernel->key = format(kept, "%s", key);
    kernel->trace = format(kept, "%s", trace);
    kernel->loops = format(kept, "%s", loops);
    kernel->source = format(kept, "%s", emit_c(cx, &m->target, &func, kernel->name));
    *entry = (struct MapEntry){key, kernel, entry->hash};
    PUSH(&m->arena, m->pending, kernel);
}

static int count_launches(const Kernel *kernel)
{
    int count = 0;
    EACH (stmt, kernel->func.body)
        count += (*stmt)->kind == STMT_LAUNCH;
    return count;
}

static void compile_pending(Maker *m)
{
    Text source = {.arena = &m->arena};
    LIST(const char *) names = {0};
    text_add(&source, "%s", c_preamble());
    EACH (kernel, m->pending) {
        text_add(&source, "%s", (*kernel)->source);
        for (int i = 0; i < count_launches(*kernel); i++)
            PUSH(&m->arena, names, c_launch_name(&m->arena, (*kernel)->name, i));
    }
    if (dump_wanted("emit"))
        fprintf(stderr, "/* after emit */\n%s\n", source.data);
    NativeFunction **functions = NEW(&m->arena, NativeFunction *, names.count);
    native_load(&m->arena, &m->target, source.data, names.count, names.at, functions);
    EACH (kernel, m->pending) {
        (*kernel)->code = NEW(&(*kernel)->cx.arena, LaunchFunction *, count_launches(*kernel));
        for (int i = 0; i < count_launches(*kernel); i++)
            (*kernel)->code[i] = (LaunchFunction *)*functions++;
        share_kernel(*kernel);
    }
}

static void make_all(Maker *m)
{
    m->settings = format(&m->arena, "%d\n%s\n%s\n%s\n%s\n", m->backend, m->target.name,
                         setting("PLAIT_CC"), setting("PLAIT_CACHE_DIR"), setting("PLAIT_DUMP"));
    EACH (stmt, m->plan->host.body) {
        if ((*stmt)->kind != STMT_CALL)
            continue;
        Translation translation = translate(m, m->plan->groups.at[(*stmt)->call.kernel]);
        (*stmt)->call.args = translation.args;
        if (m->backend == BACKEND_CPU)
            make_compiled(m, translation.func);
        else
            make_interpreted(m, translation.func);
    }
    dump_func(m->plan->cx, &m->plan->host, "plan");
    if (m->pending.count > 0)
        compile_pending(m);
}

static void free_maker(Maker *m)
{
    arena_free(&m->work.arena);
    arena_free(&m->arena);
}

void make_kernels(Plan *plan, Backend backend, KernelSet *kernels)
{
    Maker *m = NEW(&plan->cx->arena, Maker, 1);
    *m = (Maker){.plan = plan, .backend = backend, .target = machine_target(), .kernels = kernels};
    Catch catch;
    ON_FAILURE (catch) {
        free_maker(m);
        rethrow();
    }
    make_all(m);
    catch_end(&catch);
    free_maker(m);
}

void release_kernels(const KernelSet *kernels)
{
    EACH (kernel, kernels->made) {
        if (!*kernel || (*kernel)->is_shared)
            continue;
        Arena arena = (*kernel)->cx.arena; /* the kernel lies in it */
        arena_free(&arena);
    }
}
