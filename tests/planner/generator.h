/* Random, well-typed Relay programs. The same recipe always gives the same text. */
#ifndef DP_TESTS_PLANNER_GENERATOR_H
#define DP_TESTS_PLANNER_GENERATOR_H

#include <devplan/runtime.h>

/* Criterion reports even passed assertions to its runner, which is too slow for loops over seeds.
 */
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail(__VA_ARGS__);                                                           \
    } while (0)

/* Parameter `i` of @main is a float32 tensor of rank i + 1. */
enum { GENERATED_PARAMETERS = 3 };

typedef struct {
    uint32_t seed;
    int statements; /* in @main; nested blocks add their own */
    int devices;    /* how many of cpu, cuda:0 and cuda:1 it may name */
    bool flat;      /* only operators and plain on_device, each on a line of its own */
    bool tuples;    /* also tuples that pass through calls, branches and loops */
} Recipe;

/* For g_free(). */
char *generate_program(Recipe recipe);
DpTensor *generate_argument(int parameter);

#endif
