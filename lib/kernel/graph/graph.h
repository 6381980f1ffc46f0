/* The low-level IR: a function as stages, which define its tensors, and a list of steps, which says
 * in what order things happen.
 *
 * Steps read and write numbered objects: tensors, storage, records, closures and cells. Sizes stay
 * expressions. Jumps only go forward, and an object is written once on any path.
 *
 * Translation leaves a STEP_STAGE where each tensor is defined. Fusion decides which stages are
 * stored, launches.c turns each of those into a STEP_ALLOCATE and a STEP_LAUNCH, and the buffer
 * plan turns each STEP_ALLOCATE into a place in some storage. */
#ifndef DP_KERNEL_GRAPH_GRAPH_H
#define DP_KERNEL_GRAPH_GRAPH_H

#include "ir/formula/formula.h"
#include "ir/module.h"

typedef enum {
    OPERAND_READ, /* an object */
    OPERAND_WRITE,
    OPERAND_SIZE,   /* an expression */
    OPERAND_SYMBOL, /* a symbol that gets its value here */
    OPERAND_LABEL,
    /* The rest are numbers. All but the last index a table of the program or the module. */
    OPERAND_DEVICE,
    OPERAND_DTYPE,
    OPERAND_CONSTANT,
    OPERAND_FUNCTION,
    OPERAND_KERNEL,
    OPERAND_MESSAGE,
    OPERAND_NUMBER
} OperandKind;

typedef struct {
    OperandKind kind;
    uint32_t number;
    const Expr *size;
} Operand;

static inline Operand numbered(OperandKind kind, uint32_t value) {
    return (Operand){kind, value, NULL};
}
static inline Operand reads(uint32_t object) {
    return numbered(OPERAND_READ, object);
}
static inline Operand writes(uint32_t object) {
    return numbered(OPERAND_WRITE, object);
}
static inline Operand size_operand(const Expr *size) {
    return (Operand){OPERAND_SIZE, 0, size};
}
static inline Operand binds(const Expr *symbol) {
    return (Operand){OPERAND_SYMBOL, 0, symbol};
}
static inline Operand label_operand(uint32_t label) {
    return numbered(OPERAND_LABEL, label);
}
static inline Operand device_operand(DeviceId device) {
    return numbered(OPERAND_DEVICE, device);
}
static inline Operand number(uint32_t value) {
    return numbered(OPERAND_NUMBER, value);
}
static inline bool operand_is_object(Operand operand) {
    return operand.kind == OPERAND_READ || operand.kind == OPERAND_WRITE;
}

/* Beside each kind are its operands. What a step writes or binds comes first. */
#define STEP_KINDS(X)                                                                              \
    X(STEP_STAGE, "stage")                                                                         \
    X(STEP_ALLOCATE, "allocate")   /* tensor */                                                    \
    X(STEP_STORAGE, "storage")     /* storage, device, bytes */                                    \
    X(STEP_TENSOR, "tensor")       /* tensor, storage, offset, dtype, dims... */                   \
    X(STEP_CONSTANT, "constant")   /* tensor, constant */                                          \
    X(STEP_VIEW, "view")           /* tensor, tensor, dims... */                                   \
    X(STEP_RESIZE, "resize")       /* tensor, tensor, device, rows to reserve, dims... */          \
    X(STEP_COPY, "copy")           /* object, object, from, to */                                  \
    X(STEP_LAUNCH, "launch")       /* kernel, device, items, tensor count, tensors..., sizes... */ \
    X(STEP_UNDO, "undo")           /* the same, for a launch that is made only if the run fails */ \
    X(STEP_DIM, "dim")             /* symbol, tensor, axis */                                      \
    X(STEP_READ, "read")           /* symbol, tensor, position */                                  \
    X(STEP_DRAW, "draw")           /* symbol, perhaps a seed */                                    \
    X(STEP_CHECK, "check")         /* condition, message, sizes... */                              \
    X(STEP_GUARD, "guard")         /* condition */                                                 \
    X(STEP_RECORD, "record")       /* record, tag, fields... */                                    \
    X(STEP_FIELD, "field")         /* object, record, index */                                     \
    X(STEP_TAG, "tag")             /* symbol, record */                                            \
    X(STEP_CELL, "cell")           /* cell, object */                                              \
    X(STEP_CELL_READ, "cell_read") /* object, cell */                                              \
    X(STEP_CELL_WRITE, "cell_write")   /* cell, object */                                          \
    X(STEP_CLOSURE, "closure")         /* closure, function, captures... */                        \
    X(STEP_CALL, "call")               /* result, function, arguments... */                        \
    X(STEP_TAIL_CALL, "tail_call")     /* function, arguments... */                                \
    X(STEP_APPLY, "apply")             /* result, closure, arguments... */                         \
    X(STEP_TAIL_APPLY, "tail_apply")   /* closure, arguments... */                                 \
    X(STEP_RETURN, "return")           /* object */                                                \
    X(STEP_MOVE, "move")               /* the object in which arms meet, object */                 \
    X(STEP_LABEL, "label")             /* label */                                                 \
    X(STEP_JUMP, "jump")               /* label */                                                 \
    X(STEP_JUMP_UNLESS, "jump_unless") /* condition, label */                                      \
    X(STEP_EXTERNAL, "external")       /* record, name, device, result count, tensors... */        \
    X(STEP_REGION, "region")           /* region, device, inputs..., results... */                 \
    X(STEP_EXPECT, "expect")           /* tensor, message, dtype, rank */                          \
    X(STEP_OPAQUE, "opaque")           /* result, operands...: it can be planned, but not run */

#define STEP_ENUMERATOR(kind, name) kind,
typedef enum { STEP_KINDS(STEP_ENUMERATOR) STEP_KIND_COUNT } StepKind;
#undef STEP_ENUMERATOR

/* Where the operands of a STEP_LAUNCH stand. */
enum { STEP_KERNEL, STEP_DEVICE, STEP_ITEMS, STEP_TENSOR_COUNT, STEP_TENSORS };

typedef struct {
    StepKind kind;
    uint32_t count;
    const Operand *operands;
    NodeId node;        /* that it comes from, or NO_ID */
    const Stage *stage; /* that it defines, allocates, computes or copies, or NULL */
} Step;

static inline bool step_calls(const Step *step) {
    return step->kind >= STEP_CALL && step->kind <= STEP_TAIL_APPLY;
}

/* Whether it leaves the function for good. */
static inline bool step_exits(const Step *step) {
    return step->kind == STEP_RETURN || step->kind == STEP_TAIL_CALL ||
           step->kind == STEP_TAIL_APPLY;
}

/* What is known of a stage besides its definition. */
typedef struct {
    DeviceId device;
    NodeId node;
    const char *label;       /* the operator that it comes from, or a constant's name */
    uint32_t constant;       /* the module's constant that it is, or NO_ID */
    uint32_t object;         /* NO_ID while nothing needs it in memory */
    const Stage *fused_into; /* a later stage that computes it in passing, or NULL */
    const Stage *anchor;     /* of a stored stage: the one that does most of its kernel's work */
    const Stage *donor;      /* an operand that its kernel does better to overwrite, or NULL */
    bool reduces;
    bool undoes;         /* it is launched only if the run fails */
    bool widens;         /* a weight: see widening.h */
    bool skips_rounding; /* see rounding.h */
} StageInfo;

/* What translation learns about sizes, in order. sizes/graph_sizes.h turns it into numbers. */
typedef enum {
    FACT_VALUE, /* `stage` is the value of `node` */
    FACT_READ,  /* the symbol `size` is the element of `stage` at `position` */
    FACT_TRIP,  /* the symbol `size` is the trip of the graph's loop */
    FACT_CHECK  /* the run ends unless `size` holds */
} FactKind;

typedef struct {
    FactKind kind;
    NodeId node;
    const Stage *stage;
    const Expr *size;
    int64_t position;
} Fact;

typedef struct {
    const DpModule *module;
    FunctionId function; /* NO_ID for the entry that packs the tuples of @main */
    NodeId loop;         /* of which the function is the body, or NO_ID */
    Formula formula;
    GArray *stages; /* StageInfo */
    GArray *facts;  /* Fact */
    /* By object: the node of each parameter, then of each capture, then self. What a loop passes
     * for its own sake has NO_ID. */
    GArray *parameters;
    bool decodes;        /* the program has state, and so is likely to have runs of one row */
    GArray *overwritten; /* of @main: the numbers of the states that it overwrites, or NULL */
    GArray *steps;
    bool allows_tf32; /* in attention on a GPU */
    uint32_t object_count;
    uint32_t label_count;
    NodeId node; /* that new steps come from */
} KernelGraph;

KernelGraph *graph_new(const DpModule *module, FunctionId function, ExprPool *pool);
void graph_free(KernelGraph *graph);

/* For g_free(). */
char *graph_name(const KernelGraph *graph);

/* The step that it returns is good until the next is added. */
Step *graph_add(KernelGraph *graph, StepKind kind, const Operand *operands, size_t count);

#define EMIT(graph, kind, ...)                                                                     \
    graph_add(graph, kind, (const Operand[]){__VA_ARGS__},                                         \
              sizeof((const Operand[]){__VA_ARGS__}) / sizeof(Operand))

/* Adds a step that writes `result` unless that is NO_ID, and whose other operands are `head` and
 * then the objects. Returns `result`. */
uint32_t graph_add_reading(KernelGraph *graph, StepKind kind, uint32_t result, Operand head,
                           const uint32_t *objects, uint32_t count);

/* Adds a step about `stage`, whose operands are `head` and then the stage's dimensions. */
void graph_add_shaped(KernelGraph *graph, StepKind kind, const Operand *head, size_t count,
                      const Stage *stage);

/* Leaves the graph without steps, for a pass to add them back as it sees fit. */
GArray *graph_take_steps(KernelGraph *graph);

/* By object: the last of the steps that mentions it, or NO_ID. For g_free(). */
uint32_t *graph_last_uses(const KernelGraph *graph, const GArray *steps);

static inline const Step *step_at(const GArray *steps, uint32_t index) {
    return &g_array_index(steps, Step, index);
}
static inline StageInfo *graph_stage_info(const KernelGraph *graph, const Stage *stage) {
    return &g_array_index(graph->stages, StageInfo, stage->number);
}
static inline uint32_t graph_new_object(KernelGraph *graph) {
    return graph->object_count++;
}
static inline const Device *graph_device(const KernelGraph *graph, const Stage *stage) {
    return device_table_get(graph->module->devices, graph_stage_info(graph, stage)->device);
}

/* Whether it is one of the module's constants, or a view of one. */
bool graph_is_constant(const KernelGraph *graph, const Stage *stage);

/* The stage's object. Asking for it is what makes the stage be computed and stored. */
uint32_t graph_object(KernelGraph *graph, const Stage *stage);

/* By stage: the stored stage whose kernel computes it, or NULL if none does. For g_free(). */
const Stage **graph_find_kernels(const KernelGraph *graph);

#endif
