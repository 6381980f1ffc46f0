/* The problems that bench-solving times. */
#ifndef BENCH_SOLVING_PROBLEMS_H
#define BENCH_SOLVING_PROBLEMS_H

#include <devplan/problem.h>

/* solving.md describes each. */
typedef enum { CHAIN, EQUAL, HALVES, MIXED, PINNED, RESIDUAL, TRANSFORMER, FAN, SHAPE_COUNT } Shape;

typedef struct {
    Shape shape;
    uint32_t values;
    uint32_t gpus;
    uint32_t budget; /* the percentage of the weights that the GPUs hold together; 0 for no limit */
} Case;

const char *shape_name(Shape shape);

DpProblem *make_problem(const Case *test);

#endif
