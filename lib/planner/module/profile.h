/* The figures of a machine. Each function takes NULL for the default profile. */
#ifndef DP_PLANNER_MODULE_PROFILE_H
#define DP_PLANNER_MODULE_PROFILE_H

#include "planner/cost/model.h"
#include "support/device.h"

#include <devplan/costs.h>

/* docs/costs.md says what each means. */
typedef enum {
    FIGURE_LAUNCH,
    FIGURE_FORK,
    FIGURE_WAKE,
    FIGURE_THREADS,
    FIGURE_MEMORY,
    FIGURE_CACHE,
    FIGURE_CACHE_SIZE,
    FIGURE_ARITHMETIC,
    FIGURE_MATMUL,
    FIGURE_MATMUL_CALL,
    FIGURE_MATMUL_RAMP,
    FIGURE_SMALL_MATMUL,
    FIGURE_CONVOLUTION,
    FIGURE_CONVOLUTION_CALL,
    FIGURE_CONVOLUTION_RAMP,
    FIGURE_CONVOLUTION_OUTPUT,
    FIGURE_SMALL_CONVOLUTION,
    FIGURE_STEP,
    FIGURE_ELIMINATION,
    FIGURE_HANDOVER,
    FIGURE_COUNT
} Figure;

typedef struct {
    double of[FIGURE_COUNT];
    bool of_host;
} Figures;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpCosts, dp_costs_free)

/* As in a profile. */
const char *figure_name(Figure figure);

DpCosts *costs_copy(const DpCosts *costs);
Figures costs_figures(const DpCosts *costs, const Device *device);

/* Any two devices have one. */
TransferCost costs_link(const DpCosts *costs, const Device *from, const Device *to);

#endif
