/* The primal simplex method on a dense tableau, for this linear program:
 *
 *     maximise   value
 *     such that  value <= cost[c] + prices * violation[c]   for each column c
 *                0 <= prices <= most_price
 *
 * Each pivot raises the variable that improves the value fastest, until a constraint stops it.
 * At the optimum, the dual variables of the columns' constraints are the weights of the mix.
 * Rounding errors can weaken the solver's bound but never make it wrong, since any prices give a
 * valid one. */
#include "planner/cost/master.h"

#include <math.h>
#include <string.h>

enum { MOST_LINES = MOST_COLUMNS + MOST_ROWS, MOST_PIVOTS = 4 * MOST_LINES };

static const double tiny = 1e-9;

/* cells[height] is the objective, and cells[][width] the right-hand side. Variables are numbered
 * from 0, and the slacks of constraints from `width`. */
typedef struct {
    uint32_t height;
    uint32_t width;
    double cells[MOST_LINES + 1][MOST_ROWS + 2];
    uint32_t basic[MOST_LINES];
    uint32_t nonbasic[MOST_ROWS + 1];
} Tableau;

static void fill(Tableau *tableau, const Master *master, double least_cost, double most_price) {
    uint32_t rows = master->row_count;
    tableau->height = master->column_count + rows;
    tableau->width = rows + 1;
    for (uint32_t line = 0; line <= tableau->height; line++) {
        double *cells = tableau->cells[line];
        memset(cells, 0, (rows + 2) * sizeof *cells);
        if (line < master->column_count) {
            for (uint32_t row = 0; row < rows; row++)
                cells[row] = -master->violation[line][row];
            cells[rows] = 1;
            cells[rows + 1] = master->costs[line] - least_cost;
        } else if (line < tableau->height) {
            cells[line - master->column_count] = 1;
            cells[rows + 1] = most_price;
        } else {
            cells[rows] = -1;
        }
    }
    for (uint32_t line = 0; line < tableau->height; line++)
        tableau->basic[line] = tableau->width + line;
    for (uint32_t place = 0; place < tableau->width; place++)
        tableau->nonbasic[place] = place;
}

static void pivot(Tableau *tableau, uint32_t line, uint32_t place) {
    double *own = tableau->cells[line];
    double inverse = 1 / own[place];
    own[place] = 1;
    for (uint32_t j = 0; j <= tableau->width; j++)
        own[j] *= inverse;
    for (uint32_t i = 0; i <= tableau->height; i++) {
        double factor = tableau->cells[i][place];
        if (i == line || factor == 0)
            continue;
        tableau->cells[i][place] = 0;
        for (uint32_t j = 0; j <= tableau->width; j++)
            tableau->cells[i][j] -= factor * own[j];
    }
    uint32_t leaving = tableau->basic[line];
    tableau->basic[line] = tableau->nonbasic[place];
    tableau->nonbasic[place] = leaving;
}

static void maximise(Tableau *tableau) {
    const double *objective = tableau->cells[tableau->height];
    for (int round = 0; round < MOST_PIVOTS; round++) {
        uint32_t place = 0;
        for (uint32_t j = 1; j < tableau->width; j++)
            place = objective[j] < objective[place] ? j : place;
        uint32_t line = 0;
        double least = INFINITY;
        for (uint32_t i = 0; i < tableau->height; i++) {
            const double *cells = tableau->cells[i];
            if (cells[place] > tiny && cells[tableau->width] / cells[place] < least) {
                least = cells[tableau->width] / cells[place];
                line = i;
            }
        }
        if (objective[place] > -tiny || isinf(least))
            return;
        pivot(tableau, line, place);
    }
}

double master_solve(Master *master, double most_price) {
    double least_cost = INFINITY;
    for (uint32_t column = 0; column < master->column_count; column++)
        least_cost = fmin(least_cost, master->costs[column]);
    Tableau tableau = {0};
    fill(&tableau, master, least_cost, most_price);
    maximise(&tableau);
    memset(master->prices, 0, sizeof master->prices);
    memset(master->mix, 0, sizeof master->mix);
    for (uint32_t line = 0; line < tableau.height; line++)
        if (tableau.basic[line] < master->row_count)
            master->prices[tableau.basic[line]] = fmax(tableau.cells[line][tableau.width], 0);
    for (uint32_t place = 0; place < tableau.width; place++) {
        uint32_t column = tableau.nonbasic[place] - tableau.width;
        if (tableau.nonbasic[place] >= tableau.width && column < master->column_count &&
            tableau.cells[tableau.height][place] > tiny)
            master->mix[column] = tableau.cells[tableau.height][place];
    }
    return least_cost + tableau.cells[tableau.height][tableau.width];
}
