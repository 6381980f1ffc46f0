/* Tables of small models and their results. */
#ifndef DP_TESTS_ONNX_TABLES_H
#define DP_TESTS_ONNX_TABLES_H

#include "onnx/models.h"

/* The statements read the inputs a, b, ... and set y. Tensors are written as for test_tensor(),
 * with "; " between them. A case runs with known sizes and with unknown ones. An input that starts
 * with "fixed" has known sizes in both runs, and is a constant in a third. */
typedef struct {
    const char *statements;
    const char *inputs;
    const char *expected; /* y, or a part of the error */
} Case;

/* Each of `failures` must fail when it runs, with a message that names the node `culprit`. */
typedef struct {
    const Case *results;
    size_t result_count;
    const Case *failures;
    size_t failure_count;
} Table;

void check_table(const Table *table, Hardware hardware);

#endif
