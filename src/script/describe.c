#include "script/describe.h"

#include "ir/print.h"

#include <inttypes.h>

const char *script_dtype_name(Dtype dtype)
{
    return dtype_name(dtype == INDEX ? I64 : dtype);
}

const char *scalar_dtype_name(const Expr *var)
{
    return script_dtype_name(var->max == INT32_MAX ? I32 : var->type.dtype);
}

void describe_extent(Text *text, Context *cx, const Expr *extent)
{
    if (is_const(extent))
        text_add(text, "%" PRId64, (int64_t)extent->bits);
    else
        add_quoted(text, expr_text(cx, extent));
}

static void open_named(Text *text, const char *name, const char *dtype)
{
    text_add(text, "{\"name\": ");
    add_quoted(text, name);
    text_add(text, ", \"dtype\": \"%s\"", dtype);
}

static void open_buffer(Text *text, Context *cx, const Buffer *buffer)
{
    open_named(text, buffer->name, script_dtype_name(buffer->type.dtype));
    text_add(text, ", \"serial\": %" PRId64 ", \"shape\": [", buffer->serial);
    for (int axis = 0; axis < buffer->rank; axis++) {
        text_add(text, "%s", axis ? ", " : "");
        describe_extent(text, cx, buffer->shape[axis]);
    }
    text_add(text, "], \"scope\": ");
    add_quoted(text, buffer->storage ? buffer->storage : "global");
}

void describe_buffer(Text *text, Context *cx, const Buffer *buffer)
{
    open_buffer(text, cx, buffer);
    text_add(text, "}");
}

void describe_params(Text *text, Context *cx, const Func *func)
{
    Map written = {0};
    Body all = body_flatten(cx, func->body);
    EACH (stmt, all)
        for (int i = 0; (*stmt)->kind == STMT_STORE && i < (*stmt)->store.targets.count; i++)
            map_put(&cx->arena, &written, (*stmt)->store.targets.at[i]->buffer, *stmt);
    text_add(text, "[");
    EACH (param, func->params) {
        text_add(text, "%s", param == func->params.at ? "" : ", ");
        if (param->buffer) {
            open_buffer(text, cx, param->buffer);
            text_add(text, ", \"written\": %s",
                     map_get(&written, param->buffer) ? "true" : "false");
        } else {
            open_named(text, param->var->var->name, scalar_dtype_name(param->var));
        }
        text_add(text, "}");
    }
    text_add(text, "]");
}
