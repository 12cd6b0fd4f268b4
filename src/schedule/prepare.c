#include "schedule/prepare.h"

void prepare_func(Context *cx, const Target *target, Func *func)
{
    (void)cx, (void)target, (void)func;
}
