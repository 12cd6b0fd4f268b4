/* relocate.c: the ELF relocations of x86-64 and AArch64 that gcc and clang emit for kernels. */
#include "runtime/relocate.h"

#include "base/error.h"

#include <elf.h>
#include <string.h>

static _Noreturn void refuse(const Relocation *r, const char *why)
{
    fail(PLAIT_ERR_COMPILER,
         "cannot load the C compiler's output: relocation type %u is %s; set PLAIT_CC to gcc or "
         "clang, without flags that change the code model",
         r->type, why);
}

static void *field(const Relocation *r, uint64_t size)
{
    if (size > r->room)
        refuse(r, "outside its section");
    return r->place;
}

static uint64_t fitted(const Relocation *r, uint64_t distance, int bits)
{
    if ((distance + (1ull << (bits - 1))) >> bits)
        refuse(r, "out of range");
    return distance;
}

static void put_address(const Relocation *r)
{
    uint64_t address = r->stub->address + (uint64_t)r->addend;
    memcpy(field(r, sizeof address), &address, sizeof address);
}

static void put_distance(const Relocation *r, uint64_t to)
{
    uint32_t distance = (uint32_t)fitted(r, to + (uint64_t)r->addend - (uintptr_t)r->place, 32);
    memcpy(field(r, sizeof distance), &distance, sizeof distance);
}

#if defined __x86_64__

const int host_elf_machine = EM_X86_64;
const uint64_t stub_jump = 0xCCCC0000000225FF; /* jmp *2(%rip); int3; int3 */

void relocate(const Relocation *r)
{
    switch (r->type) {
    case R_X86_64_64: put_address(r); break;
    case R_X86_64_PC32:
    case R_X86_64_PLT32: put_distance(r, r->callee); break;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: put_distance(r, (uintptr_t)&r->stub->address); break;
    default: refuse(r, "not supported");
    }
}

#elif defined __aarch64__

const int host_elf_machine = EM_AARCH64;
const uint64_t stub_jump = 0xD61F020058000050; /* ldr x16, .+8; br x16 */

/* Set `width` bits of the instruction, from bit `at`. */
static void put_bits(const Relocation *r, int at, int width, uint64_t value)
{
    uint32_t instruction, mask = ((1u << width) - 1) << at;
    memcpy(&instruction, field(r, sizeof instruction), sizeof instruction);
    instruction = (instruction & ~mask) | ((uint32_t)value << at & mask);
    memcpy(r->place, &instruction, sizeof instruction);
}

/* adrp reaches a 4 KB page, and a later add or load gives the offset in units of its size. */
static void put_page(const Relocation *r, uint64_t to)
{
    uint64_t pages = fitted(r, (to >> 12) - ((uintptr_t)r->place >> 12), 21);
    put_bits(r, 29, 2, pages);
    put_bits(r, 5, 19, pages >> 2);
}

static void put_page_offset(const Relocation *r, uint64_t to, unsigned unit)
{
    put_bits(r, 10, 12, to % 4096 / unit);
}

void relocate(const Relocation *r)
{
    uint64_t to = r->callee + (uint64_t)r->addend, slot = (uintptr_t)&r->stub->address;
    switch (r->type) {
    case R_AARCH64_ABS64: put_address(r); break;
    case R_AARCH64_PREL32: put_distance(r, r->callee); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: put_bits(r, 0, 26, fitted(r, to - (uintptr_t)r->place, 28) >> 2); break;
    case R_AARCH64_ADR_PREL_PG_HI21: put_page(r, to); break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: put_page_offset(r, to, 1); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: put_page_offset(r, to, 2); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: put_page_offset(r, to, 4); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: put_page_offset(r, to, 8); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: put_page_offset(r, to, 16); break;
    case R_AARCH64_ADR_GOT_PAGE: put_page(r, slot); break;
    case R_AARCH64_LD64_GOT_LO12_NC: put_page_offset(r, slot, 8); break;
    default: refuse(r, "not supported");
    }
}

#else
#error "Plait runs on x86-64 and AArch64"
#endif
