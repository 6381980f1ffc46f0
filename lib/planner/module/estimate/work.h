/* What the stages of an operator call have to do, read off their expressions. No device is meant.
 */
#ifndef DP_PLANNER_MODULE_ESTIMATE_WORK_H
#define DP_PLANNER_MODULE_ESTIMATE_WORK_H

#include "planner/module/estimate/instance.h"

/* How a host's vector lanes, or a GPU's threads, are spread over a kernel's work. */
enum { VECTOR_LANES = 16, WARP_LANES = 32, BLOCK_LANES = 256 };

/* Of a stage, or of the kernel that several are fused into. All are totals but the last three. */
typedef struct {
    double bytes;      /* moved to and from memory, each once */
    double span;       /* of the tensors that those bytes are in */
    double operations; /* on one element each */
    double idle;       /* operations of the vector lanes that have nothing to do */
    double gathers;    /* loads that are not next to their neighbours' */
    double products;   /* the multiply-adds of matrix products */
    double taps;       /* and those of convolutions */
    double undivided; /* of the products: those that one host thread does, however many there are */
    double joins;     /* other reductions that lanes have divided, and must join */
    double rounds;    /* of an elimination, in each item */
    double candidates; /* that a round looks at */
    double items;      /* pieces that are independent */
    double depth;      /* the turns that one GPU thread takes in a row */
} Work;

/* A load in a stage's expressions. */
typedef struct {
    uint32_t stage;
    bool once;    /* it reads each element once, so that computing them there repeats nothing */
    bool aligned; /* and at the reader's own position, outside any reduction */
    double row;   /* the length of the reader's rows, if it reads one element for each; else 0 */
    double bytes;
} Access;

typedef struct {
    Work work;    /* without its loads and its store */
    double bytes; /* of its elements */
    GArray *accesses;
    double reduced; /* the extent of its reduction, if it has just one */
    int weight;     /* towards the limit on a kernel's size */
    bool reduces;
    bool computes;     /* more than the position of one load */
    bool keeps_layout; /* a view that only adds or drops axes of length 1 */
    bool is_read;      /* by the host, as a size */
} StageWork;

/* A StageWork for each stage of the instance. */
GArray *work_measure(const Instance *instance);

/* Makes `part` a part of `kernel`. */
void work_add(Work *kernel, const Work *part);

#endif
