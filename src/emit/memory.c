/* memory.c: loads and stores as C. A lane that is masked off never touches memory. */
#include "emit/writer.h"

static const char *buffer_text(const Writer *w, const Expr *load)
{
    return map_get(&w->names, load->buffer);
}

const char *element_address(Writer *w, const Expr *load)
{
    return say(w, "%s + %s", buffer_text(w, load), atom_text(w, load->in[LOAD_INDICES]));
}

static bool is_dense(const Expr *load)
{
    return load->type.lanes == 1 ||
           (load->in[LOAD_INDICES]->type.lanes == 1 && is_int(load->in[LOAD_STEP], 1));
}

/* All the lanes of a dense access, as an lvalue. */
static const char *whole(Writer *w, const Expr *load)
{
    if (load->buffer->scope == SCOPE_REGISTER)
        return buffer_text(w, load);
    return say(w, "*(%s *)(%s)", loose_type_name(w, load->type), element_address(w, load));
}

static const char *element(Writer *w, const Expr *load, const char *lane)
{
    const char *index = atom_text(w, load->in[LOAD_INDICES]);
    if (load->in[LOAD_INDICES]->type.lanes > 1)
        return say(w, "%s[%s[%s]]", buffer_text(w, load), index, lane);
    return say(w, "%s[%s + %s * %s]", buffer_text(w, load), index, lane,
               atom_text(w, load->in[LOAD_STEP]));
}

static bool is_plain(const Expr *load)
{
    return load->buffer->scope == SCOPE_REGISTER ||
           (is_dense(load) && is_true(load->in[LOAD_MASK]));
}

/* The instruction's name and the mask's operand, for a dense access that the ISA can mask. */
static const char *masked_move(Writer *w, const Expr *load, const char **mask_input)
{
    const Expr *mask = load->in[LOAD_MASK];
    int bits = dtype_bits(load->type.dtype);
    if (!is_dense(load) || load->type.lanes == 1)
        return NULL;
    if (has_mask_registers(w)) {
        /* A small vector sits in a wider register, whose other lanes must be masked off too. */
        *mask_input = say(w, "\"Yk\"(%s%s)", bits * load->type.lanes < 128 ? "(u16)" : "",
                          atom_text(w, mask));
        return say(w, "vmovdqu%d", bits);
    }
    if (w->target->isa < ISA_AVX2 || bits < 32)
        return NULL;
    *mask_input = say(w, "\"v\"(%s)", mask_like(w, mask, load->type.dtype));
    return bits == 32 ? "vmaskmovps" : "vmaskmovpd";
}

void write_load(Writer *w, const char *name, const Expr *load)
{
    const Expr *mask = load->in[LOAD_MASK];
    const char *type = type_name(w, load->type), *mask_input;
    const char *move = is_plain(load) ? NULL : masked_move(w, load, &mask_input);
    if (is_plain(load)) {
        write_line(w, "%s %s = %s;", type, name, whole(w, load));
    } else if (load->type.lanes == 1) {
        write_line(w, "%s %s = %s ? %s : 0;", type, name, atom_text(w, mask), whole(w, load));
    } else if (move) {
        const char *form = has_mask_registers(w) ? "%1, %0%{%2%}%{z%}" : "%1, %2, %0";
        write_instruction(w, name, load->type, say(w, "%s %s", move, form),
                          say(w, "\"m\"(%s), %s", whole(w, load), mask_input));
    } else if (is_true(mask)) {
        Text lanes = {.arena = &w->cx->arena};
        for (int lane = 0; lane < load->type.lanes; lane++)
            text_add(&lanes, lane ? ", %s" : "%s", element(w, load, say(w, "%d", lane)));
        write_line(w, "%s %s = {%s};", type, name, lanes.data);
    } else {
        write_line(w, "%s %s = {0}; for (int l = 0; l < %d; l++) if (%s) %s[l] = %s;", type, name,
                   load->type.lanes, mask_lane(w, mask), name, element(w, load, "l"));
    }
}

void write_store(Writer *w, const Expr *target, const Expr *value, bool streams)
{
    const Expr *mask = target->in[LOAD_MASK];
    const char *text = atom_text(w, value), *mask_input;
    const char *move = is_plain(target) ? NULL : masked_move(w, target, &mask_input);
    if (streams) {
        write_line(w, "__asm__(\"vmovntps %%1, %%0\" : \"=m\"(%s) : \"v\"(%s));", whole(w, target),
                   text);
    } else if (is_plain(target)) {
        write_line(w, "%s = %s;", whole(w, target), text);
    } else if (target->type.lanes == 1) {
        write_line(w, "if (%s) %s = %s;", atom_text(w, mask), whole(w, target), text);
    } else if (move) {
        write_line(w, "__asm__(\"%s %s\" : \"+m\"(%s) : %s, %s);", move,
                   has_mask_registers(w) ? "%1, %0%{%2%}" : "%1, %2, %0", whole(w, target),
                   asm_input(w, value->type, text), mask_input);
    } else {
        write_line(w, "{ %s v = %s; for (int l = 0; l < %d; l++) if (%s) %s = v[l]; }",
                   type_name(w, value->type), text, target->type.lanes,
                   is_true(mask) ? "1" : mask_lane(w, mask), element(w, target, "l"));
    }
}
