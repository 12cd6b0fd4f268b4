/* loader.c: do the linker's and dlopen's work for one small object, in microseconds.
 *
 * The image is one mapping: the sections, then a stub for each symbol. It is filled while
 * writable and then made executable, so it is never both.
 */
#include "runtime/loader.h"

#include "runtime/relocate.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <string.h>
#include <sys/mman.h>

#define NOT_LOADED UINT64_MAX
enum { SECTION_ALIGNMENT = 64, LARGEST_ALIGNMENT = 4096 };

typedef struct {
    Arena *arena;
    Blob object;
    const Elf64_Shdr *sections;
    const Elf64_Sym *symbols;
    size_t section_count, symbol_count;
    size_t section_names, symbol_names; /* indices of string sections */

    uint64_t *offsets; /* of each section in the image, or NOT_LOADED */
    uint64_t stubs_offset, size;
    char *image;
} Loader;

static _Noreturn void refuse(const char *why)
{
    fail(PLAIT_ERR_COMPILER,
         "cannot load the C compiler's output: %s; set PLAIT_CC to gcc or clang for this "
         "machine, without flags that add instrumentation",
         why);
}

/* ---- Reading the object, with every offset checked ---- */

static void require(bool condition)
{
    if (!condition)
        refuse("it is not a whole relocatable ELF object for this machine");
}

static const void *bytes_at(const Loader *loader, uint64_t offset, uint64_t size, size_t alignment)
{
    require(offset <= loader->object.size && size <= loader->object.size - offset &&
            offset % alignment == 0);
    return loader->object.data + offset;
}

static const Elf64_Shdr *section_at(const Loader *loader, size_t index)
{
    require(index < loader->section_count);
    return &loader->sections[index];
}

static const void *contents(const Loader *loader, const Elf64_Shdr *section, size_t alignment)
{
    return bytes_at(loader, section->sh_offset, section->sh_size, alignment);
}

static const char *string_at(const Loader *loader, size_t table, uint64_t offset)
{
    const Elf64_Shdr *section = section_at(loader, table);
    const char *strings = contents(loader, section, 1);
    require(offset < section->sh_size && !strings[section->sh_size - 1]);
    return strings + offset;
}

static const char *symbol_name(const Loader *loader, const Elf64_Sym *symbol)
{
    return string_at(loader, loader->symbol_names, symbol->st_name);
}

static void read_tables(Loader *loader)
{
    const Elf64_Ehdr *header = bytes_at(loader, 0, sizeof *header, 1);
    require(memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
            header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_type == ET_REL &&
            header->e_machine == host_elf_machine);
    loader->section_count = header->e_shnum;
    loader->section_names = header->e_shstrndx;
    loader->sections =
        bytes_at(loader, header->e_shoff, sizeof(Elf64_Shdr) * header->e_shnum, sizeof(uint64_t));
    for (size_t i = 0; i < loader->section_count; i++) {
        const Elf64_Shdr *section = &loader->sections[i];
        if (section->sh_type == SHT_SYMTAB) {
            loader->symbols = contents(loader, section, sizeof(uint64_t));
            loader->symbol_count = section->sh_size / sizeof(Elf64_Sym);
            loader->symbol_names = section->sh_link;
        }
    }
    require(loader->symbol_count > 0);
}

/* ---- Building the image ---- */

static bool is_needed(const Loader *loader, const Elf64_Shdr *section)
{
    if (!(section->sh_flags & SHF_ALLOC) || !section->sh_size || section->sh_type == SHT_NOTE)
        return false;
    const char *name = string_at(loader, loader->section_names, section->sh_name);
    bool is_constant = !(section->sh_flags & SHF_WRITE) || strstr(name, ".data.rel.ro") == name;
    if (!is_constant || section->sh_type == SHT_NOBITS)
        refuse(format(loader->arena, "its section %s is writable data", name));
    return true;
}

static uint64_t reserve(Loader *loader, uint64_t size, uint64_t alignment)
{
    require(alignment <= LARGEST_ALIGNMENT);
    alignment = alignment < SECTION_ALIGNMENT ? SECTION_ALIGNMENT : alignment;
    uint64_t offset = (loader->size + alignment - 1) / alignment * alignment;
    loader->size = offset + size;
    return offset;
}

static void lay_out(Loader *loader)
{
    loader->offsets = NEW(loader->arena, uint64_t, loader->section_count);
    for (size_t i = 0; i < loader->section_count; i++) {
        const Elf64_Shdr *section = &loader->sections[i];
        loader->offsets[i] = NOT_LOADED;
        if (is_needed(loader, section)) {
            require(section->sh_size <= loader->object.size);
            loader->offsets[i] = reserve(loader, section->sh_size, section->sh_addralign);
        }
    }
    loader->stubs_offset = reserve(loader, sizeof(Stub) * loader->symbol_count, 1);
}

static char *section_in_image(const Loader *loader, size_t index)
{
    bool is_loaded = index < loader->section_count && loader->offsets[index] != NOT_LOADED;
    return is_loaded ? loader->image + loader->offsets[index] : NULL;
}

/* A search of libm goes on to libc, on which it depends. */
static void *address_of(const Loader *loader, const Elf64_Sym *symbol)
{
    if (symbol->st_shndx != SHN_UNDEF) {
        char *section = section_in_image(loader, symbol->st_shndx);
        require(section && symbol->st_value <= loader->sections[symbol->st_shndx].sh_size);
        return section + symbol->st_value;
    }
    const char *name = symbol_name(loader, symbol);
    void *libm = dlopen(LIBM_SO, RTLD_LAZY);
    void *address = libm ? dlsym(libm, name) : NULL;
    if (!address)
        refuse(format(loader->arena, "it needs '%s', which is not in the C library", name));
    return address;
}

static const Stub *stub_for(const Loader *loader, size_t symbol)
{
    require(symbol < loader->symbol_count);
    Stub *stub = (Stub *)(loader->image + loader->stubs_offset) + symbol;
    if (!stub->address)
        *stub = (Stub){stub_jump, (uintptr_t)address_of(loader, &loader->symbols[symbol])};
    return stub;
}

static void apply_relocations(const Loader *loader, const Elf64_Shdr *table)
{
    char *section = section_in_image(loader, table->sh_info);
    if (!section)
        return;
    uint64_t size = loader->sections[table->sh_info].sh_size;
    const Elf64_Rela *entries = contents(loader, table, sizeof(uint64_t));
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
        size_t symbol = ELF64_R_SYM(entries[i].r_info);
        const Stub *stub = stub_for(loader, symbol);
        require(entries[i].r_offset <= size);
        relocate(&(Relocation){
            .type = ELF64_R_TYPE(entries[i].r_info),
            .place = section + entries[i].r_offset,
            .room = size - entries[i].r_offset,
            .stub = stub,
            .callee = loader->symbols[symbol].st_shndx ? stub->address : (uintptr_t)stub,
            .addend = entries[i].r_addend,
        });
    }
}

static void fill_image(const Loader *loader)
{
    for (size_t i = 0; i < loader->section_count; i++) {
        char *section = section_in_image(loader, i);
        if (section)
            memcpy(section, contents(loader, &loader->sections[i], 1), loader->sections[i].sh_size);
    }
    for (size_t i = 0; i < loader->section_count; i++)
        if (loader->sections[i].sh_type == SHT_RELA)
            apply_relocations(loader, &loader->sections[i]);
    __builtin___clear_cache(loader->image, loader->image + loader->size);
}

/* The search resumes at `cursor`, so asking in the object's own order takes linear time. */
static NativeFunction *find_function(const Loader *loader, const char *name, size_t *cursor)
{
    for (size_t tried = 0; tried < loader->symbol_count; tried++) {
        const Elf64_Sym *symbol = &loader->symbols[++*cursor % loader->symbol_count];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
            strcmp(symbol_name(loader, symbol), name) == 0)
            return (NativeFunction *)address_of(loader, symbol);
    }
    refuse(format(loader->arena, "it has no function '%s'", name));
}

static _Noreturn void fail_to_map(void)
{
    fail(PLAIT_ERR_MEMORY,
         "could not map executable memory for a kernel (%s); free some memory, or use the "
         "target \"interp\" where a security policy forbids generated code",
         strerror(errno));
}

void load_object(Arena *scratch, Blob object, int count, const char *const *names,
                 NativeFunction **functions)
{
    Loader loader = {.arena = scratch, .object = object};
    read_tables(&loader);
    lay_out(&loader);
    loader.image =
        mmap(NULL, loader.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (loader.image == MAP_FAILED)
        fail_to_map();

    Catch catch;
    ON_FAILURE (catch) {
        munmap(loader.image, loader.size);
        rethrow();
    }
    fill_image(&loader);
    size_t cursor = 0;
    for (int i = 0; i < count; i++)
        functions[i] = find_function(&loader, names[i], &cursor);
    if (mprotect(loader.image, loader.size, PROT_READ | PROT_EXEC) != 0)
        fail_to_map();
    catch_end(&catch);
}
