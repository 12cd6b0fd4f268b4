/* main.c: a program that links an exported kernel, and nothing else of Plait.
 *
 *     plait export kernels.py:rms_norm -a 'float32[m,n]' -a 'float32[n]' -o rms_norm.c
 *     cc -O1 -fwrapv -I. main.c rms_norm.c -lm -o main
 */
#include "rms_norm.h"

#include <stdio.h>

int main(void)
{
    const float x[2][3] = {{1, 2, 3}, {-4, 0, 4}}, w[3] = {1, 10, 100};
    float y[2][3];
    if (rms_norm_main(x[0], w, y[0], 2, 3) != 0) {
        fprintf(stderr, "rms_norm: %s\n", rms_norm_last_error());
        return 1;
    }
    for (int row = 0; row < 2; row++)
        printf("%.6f %.6f %.6f\n", y[row][0], y[row][1], y[row][2]);
    return 0;
}
