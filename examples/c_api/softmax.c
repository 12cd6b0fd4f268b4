/* softmax.c: build a graph, compile it and call it, with no Python.
 *
 *     cc softmax.c $(pkg-config --cflags --libs plait) -o softmax
 */
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>

#define ARGS(...) \
    (plait_any[]){__VA_ARGS__}, (int)(sizeof((plait_any[]){__VA_ARGS__}) / sizeof(plait_any))

static void check(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "softmax: %s\n", plait_error());
        exit(EXIT_FAILURE);
    }
}

/* For any number of rows of 3. */
static plait_module *build_softmax(void)
{
    plait_graph *graph;
    plait_value *rows, *x, *y;
    plait_module *module;
    check(plait_graph_new(&graph));
    check(plait_apply(graph, "size", ARGS(plait_text("rows")), &rows));
    check(plait_apply(
        graph, "input",
        ARGS(plait_text("x"), plait_text("float32"), plait_operand(rows), plait_int(3)), &x));
    check(plait_apply(graph, "softmax", ARGS(plait_operand(x), plait_int(-1)), &y));
    check(plait_build(graph, &y, 1, "cpu", &module));
    plait_release(graph);
    return module;
}

int main(void)
{
    float x[2][3] = {{1, 2, 3}, {0, 0, 0}}, y[2][3];
    DLTensor input = {.data = x,
                      .device = {kDLCPU, 0},
                      .ndim = 2,
                      .dtype = {kDLFloat, 32, 1},
                      .shape = (int64_t[]){2, 3}};
    DLTensor output = input;
    output.data = y;

    plait_module *softmax = build_softmax();
    check(plait_call(softmax, ARGS(plait_tensor(&input), plait_tensor(&output))));
    plait_release(softmax);
    for (int row = 0; row < 2; row++)
        printf("%.6f %.6f %.6f\n", y[row][0], y[row][1], y[row][2]);
    return 0;
}
