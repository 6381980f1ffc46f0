/* Tensors defined element by element.
 *
 * A formula is a list of stages, each a tensor computed from earlier ones, and of the things the
 * host must do between them. Operators append to one. Type inference reads the shapes; lowering
 * fuses the stages into kernels; constant folding evaluates them. */
#ifndef DP_IR_FORMULA_FORMULA_H
#define DP_IR_FORMULA_FORMULA_H

#include "ir/formula/expr.h"
#include "support/arena.h"

typedef struct {
    DpDType dtype;
    int rank;
    const Expr *dims[DP_MAX_RANK];
} Shape;

/* One position in a tensor. */
typedef struct {
    const Expr *at[DP_MAX_RANK];
} Position;

/* In a stage's expressions, loop variable k runs over axis k of its domain. Variables from
 * DP_MAX_RANK on belong to reductions. */
typedef enum {
    STAGE_INPUT,     /* comes from outside the formula */
    STAGE_VIEW,      /* the elements of `base`, unmoved, in another shape */
    STAGE_MAP,       /* each element is `body` */
    STAGE_SCAN,      /* each element is the sum of `body` up to it along the last axis */
    STAGE_SCATTER,   /* `base`, then `body` stored at the flat position `extra` unless that is
                        negative, for each point of the domain. A `combiner` joins it with what is
                        there, and needs elements of 4 or 8 bytes. */
    STAGE_ELIMINATE, /* `base` is bool, (rows, n). In each row, each element i that is still true,
                       from the left, clears those j > i for which `body` holds at (row, i, j).
                       Stops after `extra` such elements, if that is not negative, or on a GPU
                       somewhat later. Only the host's kernels take a `body` of bool. Any other is
                       uint32, and has a bit for each i < j at (row, i / CONFLICT_BITS, j). */

    /* Only the host's kernels compute these, so only a call that is `on_host` makes them. */
    STAGE_COLUMN_SCAN, /* a SCAN along the axis before the last. Each step's sums go to the row
                          `extra`, which takes each value once. */
    STAGE_RECURRENCE,  /* a MAP in which the variable after the domain's last is what `extra`, an
                          int64, was for the element before. It has no meaning at each multiple of
                          RECURRENCE_BLOCK along the last axis, where a thread may start. */
    STAGE_SELECT /* each row has the entries of the `extra` least keys in that row of the domain, in
                    order. `body` is the key, int32 or int64. Of equal keys the first is less. */
} StageKind;

enum { RECURRENCE_BLOCK = 512, CONFLICT_BITS = 32 };

/* An entry of a selection is int64. For an int32 key it is one word, the key above so many bits of
 * its position in the row. For an int64 key it is two: the position, and then the key. */
enum { POSITION_BITS = 31 };

static inline unsigned selection_entry_words(DpDType key) {
    return key == DP_INT64 ? 2 : 1;
}

#define NO_COMBINER EXPR_CONSTANT

typedef struct Formula Formula;
typedef struct Stage Stage;

struct Stage {
    Formula *formula;
    uint32_t number;
    StageKind kind;
    Shape shape;
    const Shape *domain;
    const Expr *body;
    const Expr *extra;
    ExprKind combiner; /* of a SCATTER */
    const Stage *base; /* a SCATTER or ELIMINATE takes its memory, so must be its only user */
    const void *data;  /* an input's elements, if they are known */
    const Expr *const *known; /* each element or NULL (known.h); NULL itself if none is known */
    const Expr *likely_idle;  /* for costs: when to expect no turn of its inner loops, or NULL */
    DpDType factor_dtype;     /* if it has 16 bits: a matmul may round its factors to it */
    bool may_round_left;      /* a matmul whose left factor need only keep 16 bits of each block */
    const struct ConvolutionInfo
        *convolution_info; /* where the map is a convolution: ops/convolution.h */
};

typedef enum {
    EVENT_STAGE, /* `stage` is defined */
    EVENT_READ,  /* the symbol `value` becomes the element of `stage` at the flat `position` */
    EVENT_DRAW,  /* the symbol `value` becomes the next random key of `seed`, which may be NULL */
    EVENT_CHECK  /* the run fails unless `value` holds; `message` shows `shown` at its two "{}" */
} EventKind;

typedef struct {
    EventKind kind;
    const Stage *stage;
    const Expr *value;
    int64_t position;
    const char *message;
    const Expr *shown[2];
    const Expr *seed;
} Event;

struct Formula {
    ExprPool *pool;
    Arena arena;
    GPtrArray *stages;
    GArray *events;
    GPtrArray *faults; /* the message of each EXPR_FAULT */
};

void formula_init(Formula *formula, ExprPool *pool);
void formula_clear(Formula *formula);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Formula, formula_clear)

/* Adds a copy of `stage`. A NULL domain is the stage's own shape. */
const Stage *formula_add(Formula *formula, Stage stage);

static inline const Stage *formula_stage(const Formula *formula, uint64_t number) {
    return formula->stages->pdata[number];
}

/* A map takes its element type from `body`. */
const Stage *formula_map(Formula *formula, const Shape *shape, const Expr *body);

/* Adds a view to the formula of `base`, with its element type. */
const Stage *formula_view(const Stage *base, const Shape *shape);

/* The position (variable 0, variable 1, ...). */
Position formula_axes(const Formula *formula);

const Expr *stage_load(const Stage *stage, const Position *position);

/* The stage whose memory it is: itself, unless it is a view. */
static inline const Stage *stage_holder(const Stage *stage) {
    while (stage->kind == STAGE_VIEW)
        stage = stage->base;
    return stage;
}

/* The product of the dimensions from `first` up to `end`. */
const Expr *shape_product(ExprPool *pool, const Shape *shape, int first, int end);

static inline const Expr *shape_count(ExprPool *pool, const Shape *shape) {
    return shape_product(pool, shape, 0, shape->rank);
}

const Expr *shape_flatten(ExprPool *pool, const Shape *shape, const Position *position);
Position shape_unflatten(const Shape *shape, const Expr *flat);

#endif
