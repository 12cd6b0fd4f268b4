/* source.c: lay out an export's C file and its header.
 *
 * Only the launches are compiled for the ISA, by pragmas, so that any CPU can run the check that
 * refuses it. Only the entry points are public, so that several exports link into one program.
 */
#include "export/export.h"

#include "driver/overlap.h"
#include "export/format.h"

#include <string.h>

/* The assembler finds `path` in the include folders. */
#define EMBED(name, path)                                                                   \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED(embedded_calls, "export/embedded/calls.h");
EMBED(embedded_packed, "export/embedded/packed.h");

static void write_opening(Text *c, const Export *export, const char *what)
{
    text_add(c, "/* %s of %s, exported by Plait in format %d for the %s ISA.\n", what, export->name,
             EXPORT_FORMAT, export->target.name);
    text_add(c, " * Compile with gcc or clang and -fwrapv, link with -lm, and add -fopenmp for "
                "threads. */\n");
}

/* Each of the target's flags, less its "-m", is a feature of the CPU. */
static void write_features(Text *c, const Target *target)
{
    Text names = {.arena = c->arena}, tests = {.arena = c->arena};
    for (const char *const *flag = target->flags; *flag; flag++) {
        const char *feature = *flag + strlen("-m");
        text_add(&names, names.size ? ",%s" : "%s", feature);
        if (strcmp(feature, "f16c") != 0) /* older clangs have no name for it */
            text_add(&tests, "%s__builtin_cpu_supports(\"%s\")", tests.size ? " && " : "", feature);
    }
    text_add(c, "#define PLAIT_FORMAT %d\n", EXPORT_FORMAT);
    if (names.size)
        text_add(c, "#define PLAIT_FEATURES \"%s\"\n#define PLAIT_HAS_FEATURES (%s)\n", names.data,
                 tests.data);
}

static void write_kernels(Text *c, const Export *export)
{
    Kernels all = {0};
    EACH (f, export->functions)
        EACH (kernel, f->variant->kernels.made)
            PUSH(c->arena, all, *kernel);
    text_add(c, "\n/* ---- Kernels ---- */\n\nPLAIT_BEGIN_KERNELS\n");
    EACH (kernel, all) {
        text_add(c, "\n");
        for (int i = 0; i < (*kernel)->outline.launches.count; i++)
            text_add(c, "static plait_kernel %s;\n", c_launch_name(c->arena, (*kernel)->name, i));
        text_add(c, "%s", (*kernel)->source);
    }
    text_add(c, "\nPLAIT_END_KERNELS\n");
    EACH (kernel, all)
        write_kernel_host(c, *kernel);
}

/* Append the elements from `axis` inwards, in row-major order. */
static void gather(Text *bytes, const DLTensor *tensor, const char *first, int axis, int size)
{
    if (axis == tensor->ndim) {
        text_add_bytes(bytes, first, (size_t)size);
        return;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i++)
        gather(bytes, tensor, first + i * tensor->strides[axis] * size, axis + 1, size);
}

/* As strings, which compilers read far faster than lists of numbers. */
static void write_data(Text *c, const Exported *f, int position)
{
    enum { LINE = 24 };
    DLTensor tensor = *f->embedded[position];
    tensor.strides = strides_of(c->arena, &tensor);
    Text bytes = {.arena = c->arena};
    if (tensor_range(&tensor).high > 0)
        gather(&bytes, &tensor, (const char *)tensor.data + tensor.byte_offset, 0,
               dtype_size(f->module->params.at[position].dtype));
    text_add(c, "\nstatic _Alignas(64) const char plait_data%d_%d[] = \"\"", f->number, position);
    for (size_t at = 0; at < bytes.size; at += LINE) {
        text_add_bytes(c, "\n", 1);
        add_c_string(c, bytes.data + at, bytes.size - at < LINE ? bytes.size - at : LINE);
    }
    text_add(c, ";\n");
}

const char *export_source(Export *export)
{
    Text c = {.arena = &export->cx->arena};
    write_opening(&c, export, "The code");
    write_features(&c, &export->target);
    text_add(&c, "\n%s\n%s", c_preamble(), embedded_calls);
    write_kernels(&c, export);
    text_add(&c, "\n/* ---- Entry points ---- */\n");
    EACH (f, export->functions) {
        for (int i = 0; i < f->module->params.count; i++)
            if (f->embedded[i])
                write_data(&c, f, i);
        write_typed_entries(&c, export, f);
    }
    text_add(&c, "\nconst char *%s_last_error(void)\n{\n    return plait_message;\n}\n",
             export->name);
    text_add(&c, "\n#ifdef PLAIT_PACKED\n\n%s", embedded_packed);
    EACH (f, export->functions)
        write_packed_entries(&c, f);
    text_add(&c, "\n#endif\n");
    return c.data;
}

const char *export_header(Export *export)
{
    Text c = {.arena = &export->cx->arena};
    const char *name = export->name;
    write_opening(&c, export, "The interface");
    text_add(&c,
             "#ifndef %s_EXPORT_FORMAT\n#define %s_EXPORT_FORMAT %d\n\n"
             "#include <stdbool.h>\n#include <stdint.h>\n\n"
             "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
             "/* Each function returns 0, or: 1 for a bad size or overlapping arrays, 3 for an "
             "index out of\n * range, 4 if memory ran out, and 5 if this CPU lacks the ISA. This "
             "then says why, on the\n * same thread. */\nconst char *%s_last_error(void);\n",
             name, name, EXPORT_FORMAT, name);
    EACH (f, export->functions)
        EACH (each, f->names)
            write_prototype(&c, export, f, *each);
    text_add(&c, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return c.data;
}
