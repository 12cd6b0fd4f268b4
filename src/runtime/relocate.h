/* relocate.h: the part of loading an object that depends on the CPU. */
#ifndef PLAIT_RUNTIME_RELOCATE_H
#define PLAIT_RUNTIME_RELOCATE_H

#include <stdint.h>

/* Brings any address within reach of a short call, or of a load from the global offset table. */
typedef struct {
    uint64_t jump; /* instructions that go to `address` */
    uint64_t address;
} Stub;

extern const int host_elf_machine;
extern const uint64_t stub_jump;

typedef struct {
    uint32_t type;
    char *place;
    uint64_t room;    /* the bytes from `place` to the end of its section */
    const Stub *stub; /* the symbol's */
    uint64_t callee;  /* the symbol if it lies in the object, else its stub */
    int64_t addend;
} Relocation;

/* Fails on a type that position-independent kernels do not need. */
void relocate(const Relocation *relocation);

#endif
