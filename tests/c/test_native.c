/* test_native.c: compiling and loading, with good compilers, bad ones and awkward processes. */
#include "process.h"
#include "runtime/cache.h"
#include "runtime/compiler.h"
#include "runtime/counters.h"
#include "runtime/loader.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>

static Arena arena;
static Target target;
static const char *compiler; /* the one under test, as a command */

/* Constants of each width, a jump table, a table of pointers, and calls near and far. */
static const char program[] =
    "double sin(double), cos(double);\n"
    "void *memset(void *, int, unsigned long);\n"
    "typedef float Four __attribute__((vector_size(16)));\n"
    "static const short primes[] = {2, 3, 5, 7, 11, 13};\n"
    "__attribute__((noinline)) double twice(double x) { return 2.001 * x; }\n"
    "static double (*const table[])(double) = {sin, cos, twice};\n"
    "double pick(int which, double x) {\n"
    "    switch (which) {\n"
    "    case 0: return sin(x) + 1;\n"
    "    case 1: return twice(x) + 1;\n"
    "    case 2: return primes[(int)x];\n"
    "    case 3: return table[(int)x](x);\n"
    "    case 4: { volatile Four v = (float)x * (Four){1.5f, 2.5f, 3.5f, 4.5f}; return v[2]; }\n"
    "    case 5: { double (*volatile far)(double) = cos; return far(x); }\n"
    "    default: return x * 0.3 - 0.9;\n"
    "    }\n"
    "}\n"
    "void fill(char *bytes, unsigned long size) { memset(bytes, 'x', size); }\n";

static void check_program(void)
{
    NativeFunction *functions[2];
    native_load(&arena, &target, program, 2, (const char *[]){"fill", "pick"}, functions);
    char bytes[] = "......";
    ((void (*)(char *, size_t))functions[0])(bytes, 4);
    CHECK(strcmp(bytes, "xxxx..") == 0);

    double (*pick)(int, double) = (double (*)(int, double))functions[1];
    CHECK(pick(0, 0.5) == sin(0.5) + 1 && pick(1, 2) == 2.001 * 2 + 1 && pick(2, 4) == 11);
    CHECK(pick(3, 1) == cos(1) && pick(3, 2) == 2.001 * 2 && pick(4, 2) == 7 && pick(5, 0) == 1);
    CHECK(pick(6, 3) == 3 * 0.3 - 0.9); /* not fused */
}

static bool program_is_compiled(void)
{
    int64_t compiles = counters[COMPILES], hits = counters[CACHE_HITS];
    check_program();
    CHECK(counters[COMPILES] + counters[CACHE_HITS] == compiles + hits + 1);
    return counters[COMPILES] > compiles;
}

static void load_f(const char *source)
{
    NativeFunction *function;
    native_load(&arena, &target, source, 1, (const char *[]){"f"}, &function);
}

static void use_script(const char *body)
{
    write_file("my cc", format(&arena, "#!/bin/sh\n%s\n", body));
    setenv("PLAIT_CC", "./my cc", true);
}

static void a_change_of_flags_or_compiler_is_a_miss(void)
{
    CHECK(program_is_compiled() && !program_is_compiled());
    setenv("PLAIT_CC", format(&arena, " %s  -g -fno-plt -ffunction-sections", compiler), true);
    CHECK(program_is_compiled() && !program_is_compiled());

    use_script(format(&arena, "exec %s \"$@\"", compiler));
    CHECK(program_is_compiled() && !program_is_compiled());
    use_script(format(&arena, "echo before; %s \"$@\"; echo after", compiler));
    CHECK(program_is_compiled() && !program_is_compiled());
    target.flags = (const char *const[]){"-DUNUSED", NULL};
    CHECK(program_is_compiled());
    target = target_for(ISA_GENERIC);
    setenv("PLAIT_CC", compiler, true);
}

static void what_cannot_be_loaded_is_named(void)
{
    CHECK_FAILS(PLAIT_ERR_COMPILER, "undeclared", load_f("int f(void) { return missing; }"));
    CHECK_FAILS(PLAIT_ERR_COMPILER, "no function 'f'", load_f("void g(void) {}"));
    CHECK_FAILS(PLAIT_ERR_COMPILER, "needs 'g'", load_f("void g(void); void f(void) { g(); }"));
    CHECK_FAILS(PLAIT_ERR_COMPILER, "writable", load_f("int n = 1; void f(void) { n++; }"));
}

static void a_cut_object_is_refused(void)
{
    Blob whole = compiler_compile(&arena, compiler_command(&arena, &target), program);
    static Blob cut;
    for (cut = (Blob){whole.data, 0}; cut.size < whole.size; cut.size += 7)
        CHECK_FAILS(PLAIT_ERR_COMPILER, "not a whole", load_object(&arena, cut, 0, NULL, NULL));
}

static void a_bad_compiler_is_named(void)
{
    enum { PAST_ANY_PIPE = 1 << 20 };
    const char *source = memset(arena_alloc(&arena, PAST_ANY_PIPE + 1), ' ', PAST_ANY_PIPE);
    use_script("echo sorry >&2; exit 3");
    CHECK_FAILS(PLAIT_ERR_COMPILER, "my cc failed with status 3", load_f(source));
    CHECK(strstr(plait_error(), "set PLAIT_CC") && strstr(plait_error(), "sorry"));
    use_script("kill -9 $$");
    CHECK_FAILS(PLAIT_ERR_COMPILER, "stopped by signal 9", load_f(source));
    use_script("true");
    CHECK_FAILS(PLAIT_ERR_COMPILER, "produced no object", load_f(source));
    use_script("echo something else");
    CHECK_FAILS(PLAIT_ERR_COMPILER, "not a whole relocatable ELF", load_f(source));

    setenv("PLAIT_CC", "no-such-cc -O2", true);
    CHECK_FAILS(PLAIT_ERR_COMPILER, "PLAIT_CC is 'no-such-cc -O2'", load_f(source));
    unsetenv("PLAIT_CC");
    setenv("PATH", "/dev/null", true);
    CHECK_FAILS(PLAIT_ERR_COMPILER, "install gcc or clang", load_f(source));
    Text text = {.arena = &arena};
    native_describe(&text);
    CHECK(strstr(text_string(&text), "compiler: no C compiler"));
}

static void an_awkward_process_can_compile(void)
{
    cache_clear();
    signal(SIGCHLD, SIG_IGN);
    setenv("TMPDIR", "/dev/null", true);
    for (int stream = 0; stream < 3; stream++)
        close(stream);
    CHECK(program_is_compiled());
    what_cannot_be_loaded_is_named();
}

static int open_descriptors(void)
{
    int count = 0;
    for (int file = 0; file < 256; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

int main(void)
{
    enter_scratch_folder();
    setenv("PLAIT_CACHE_DIR", "cache", true);
    target = target_for(ISA_GENERIC);
    compiler = format(&arena, "%s", getenv("PLAIT_CC") ? getenv("PLAIT_CC") : "cc");
    int descriptors = open_descriptors();

    a_change_of_flags_or_compiler_is_a_miss();
    what_cannot_be_loaded_is_named();
    a_cut_object_is_refused();
    check_in_child(an_awkward_process_can_compile);
    a_bad_compiler_is_named();

    CHECK(open_descriptors() == descriptors && waitpid(-1, NULL, WNOHANG) == -1);
    arena_free(&arena);
}
