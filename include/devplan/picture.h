/* Pictures of placements and of conflicts, as text in Graphviz's DOT language. Making one needs no
 * Graphviz. docs/tools.md says how to read them.
 *
 * A picture borrows what it was made from. */
#ifndef DEVPLAN_PICTURE_H
#define DEVPLAN_PICTURE_H

#include <devplan/plan.h>

typedef struct DpPicture DpPicture;

/* Every value in the colour of its device, with the pins and copies. Thread-safe. */
DP_API DpPicture *dp_picture_of_plan(const DpPlan *plan);
DP_API DpPicture *dp_picture_of_placement(const DpPlacement *placement);

/* What could not be placed, with the chains of its errors in red. NULL if no error has a chain.
 * Thread-safe. */
DP_API DpPicture *dp_picture_of_module_conflicts(const DpModule *module,
                                                 const DpDiagnostics *diagnostics);
DP_API DpPicture *dp_picture_of_problem_conflicts(const DpProblem *problem,
                                                  const DpDiagnostics *diagnostics);

/* Free it before what it was made from. Exclusive. */
DP_API void dp_picture_free(DpPicture *picture);

/* Keeps what is within `depth` arrows of the values that `name` stands for: as in dp_plan_explain()
 * for a module, and a label or "line:12" for a problem. Changes nothing if there are none.
 * Exclusive. */
DP_API bool dp_picture_focus(DpPicture *picture, const char *name, uint32_t depth,
                             DpDiagnostics *diagnostics);

/* Folds each region on one device into a box, or charts the layers if there are many regions. Of
 * conflicts, keeps only the chains, which is also how a picture of more than 100 values starts. Of
 * this and dp_picture_focus(), the latest call holds. Exclusive. */
DP_API void dp_picture_collapse(DpPicture *picture);

/* How many values have a box of their own. A layout of more than a few thousand takes minutes.
 * Thread-safe. */
DP_API uint32_t dp_picture_value_count(const DpPicture *picture);

/* The text for Graphviz to lay out. Thread-safe. */
DP_API char *dp_picture_to_dot(const DpPicture *picture);

#endif
