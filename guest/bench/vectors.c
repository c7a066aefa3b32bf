/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Multiplies matrices with the vector instructions that the compiler picks
 */

#include <stdio.h>

#define SIZE    128
#define ROUNDS  100

static float a[SIZE][SIZE], b[SIZE][SIZE], product[SIZE][SIZE];

static void multiply(void)
{
    for (int i = 0; i < SIZE; i++) {
        for (int k = 0; k < SIZE; k++) {
            for (int j = 0; j < SIZE; j++) {
                product[i][j] += a[i][k] * b[k][j];
            }
        }
    }
}

int main(void)
{
    for (int i = 0; i < SIZE; i++) {
        for (int j = 0; j < SIZE; j++) {
            a[i][j] = 1.0f / (1 + i + j);
            b[i][j] = 1.0f / (1 + i + 2 * j);
        }
    }
    for (int round = 0; round < ROUNDS; round++) {
        multiply();
    }
    printf("%a\n", product[SIZE / 2][SIZE / 3]);
    return 0;
}
