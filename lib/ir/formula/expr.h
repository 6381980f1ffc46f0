/* Scalar expressions: the language in which an operator states its sizes and its elements.
 *
 * Expressions are immutable and interned in a pool, so equal ones are the same pointer. Building
 * one folds constants and integer identities, and simplifies sizes (sizes.h). Every operation is
 * total and means the same on every device: integers wrap, x / 0 is 0, x % 0 is x, shift counts
 * wrap at the type's width, a float becomes an integer by truncating and saturating (NaN gives 0),
 * and minimum and maximum keep NaN.
 * An expression of a 16-bit float type holds a float32: see precision.h.
 */
#ifndef DP_IR_FORMULA_EXPR_H
#define DP_IR_FORMULA_EXPR_H

#include "ir/formula/expr_map.h"
#include "support/dtype.h"

typedef enum {
    EXPR_CONSTANT,     /* `value` holds the bits */
    EXPR_SYMBOL,       /* a size that the host learns at run time, numbered by `value` */
    EXPR_INDEX,        /* a loop variable, numbered by `value` */
    EXPR_LOAD,         /* the element of tensor `value` at the operands */
    EXPR_FAULT,        /* fails the run with message `value`, if evaluated */
    EXPR_REDUCE,       /* (index, extent, body) combined by the ExprKind in `value` */
    EXPR_BISECT,       /* only as that ExprKind: see expr_bisect() */
    EXPR_WHEN,         /* (condition, a, b), evaluating only the chosen side */
    EXPR_SELECT,       /* (condition, a, b), evaluating both */
    EXPR_MULTIPLY_ADD, /* fused where the target can */

    EXPR_CAST,
    EXPR_BITCAST,
    EXPR_SQRT,
    EXPR_QUICK_EXP2, /* these two are a GPU's float32 approximations, for quick.h alone */
    EXPR_QUICK_RECIPROCAL,

    EXPR_ADD,
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_DIVIDE,    /* integers truncate */
    EXPR_REMAINDER, /* integers only */
    EXPR_MINIMUM,
    EXPR_MAXIMUM,
    EXPR_AND,
    EXPR_OR,
    EXPR_XOR,
    EXPR_SHIFT_LEFT,
    EXPR_SHIFT_RIGHT,
    EXPR_EQUAL,
    EXPR_LESS,
    EXPR_LESS_EQUAL,

    /* From here on, elementary.h rewrites each in terms of those above. */
    EXPR_EXP,
    EXPR_LOG,
    EXPR_LOG2,
    EXPR_TANH,
    EXPR_SIGMOID,
    EXPR_ERF,
    EXPR_SIN,
    EXPR_COS,
    EXPR_POWER
} ExprKind;

/* Loop variables are numbered below this, so a set of them is one word. */
enum { MAX_INDICES = 64 };

typedef struct ExprPool ExprPool;

typedef struct {
    int64_t low;
    int64_t high;
} Bounds;

struct Expr {
    ExprPool *pool;
    ExprKind kind;
    DpDType dtype;
    uint64_t value;
    uint64_t indices; /* the loop variables that are free in it */
    uint32_t hash;
    uint8_t count;
    bool is_size;  /* int64 or bool, made of constants and symbols: the host can evaluate it */
    Bounds bounds; /* of a size: no run finds it outside them */
    const Expr *const *operands;
};

ExprPool *expr_pool_new(void);
void expr_pool_free(ExprPool *pool);

/* A symbol that differs from all the pool's earlier ones. */
const Expr *expr_fresh_symbol(ExprPool *pool);

/* The same for a dimension of a tensor, which has bounds. Its number has this bit set. */
#define SYMBOL_OF_DIMENSION (UINT64_C(1) << 62)
const Expr *expr_fresh_dimension(ExprPool *pool);
uint64_t expr_symbol_count(const ExprPool *pool);

/* The general constructor, which the others call. */
const Expr *expr_make(ExprPool *pool, ExprKind kind, DpDType dtype, uint64_t value, int count,
                      const Expr *const *operands);

const Expr *expr_integer(ExprPool *pool, DpDType dtype, int64_t value);
const Expr *expr_real(ExprPool *pool, DpDType dtype, double value);
const Expr *expr_symbol(ExprPool *pool, uint64_t number);
const Expr *expr_index(ExprPool *pool, int number);
const Expr *expr_unary(ExprKind kind, const Expr *x);
const Expr *expr_binary(ExprKind kind, const Expr *a, const Expr *b);
const Expr *expr_select(const Expr *condition, const Expr *a, const Expr *b);
const Expr *expr_when(const Expr *condition, const Expr *a, const Expr *b);
const Expr *expr_multiply_add(const Expr *a, const Expr *b, const Expr *c);
const Expr *expr_cast(const Expr *x, DpDType dtype);

/* Reads the bits that a store would write. Beside a 32-bit type, a 16-bit float is its float32. */
const Expr *expr_bitcast(const Expr *x, DpDType dtype);

/* Combines `body` over 0 <= index < extent with ADD, MULTIPLY, MINIMUM, MAXIMUM, AND or OR. */
const Expr *expr_reduce(ExprKind combiner, const Expr *index, const Expr *extent, const Expr *body);

/* For how many 0 <= index < extent `holds` is true, given that those come first. It takes
 * log(extent) steps. */
const Expr *expr_bisect(const Expr *index, const Expr *extent, const Expr *holds);

/* The result of a reduction over nothing. */
const Expr *expr_identity(ExprPool *pool, ExprKind combiner, DpDType dtype);

/* Called on an expression before its operands. Returns its replacement, or NULL to descend. */
typedef struct ExprRewrite ExprRewrite;
typedef const Expr *ExprRule(ExprRewrite *rewrite, const Expr *expr);

/* Set `rule`, `data` and `pool`, and leave the rest zero. Shared parts are rewritten once. */
struct ExprRewrite {
    ExprRule *rule;
    void *data;
    ExprPool *pool;
    ExprMap done;
};

const Expr *expr_rewrite(ExprRewrite *rewrite, const Expr *expr);

/* `expr` with its operands rewritten, for a rule that also wants to act afterwards. */
const Expr *expr_rewrite_operands(ExprRewrite *rewrite, const Expr *expr);
void expr_rewrite_clear(ExprRewrite *rewrite);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExprRewrite, expr_rewrite_clear)

/* Replaces each loop variable k for which replacements[k] is not NULL. */
const Expr *expr_substitute(const Expr *expr, const Expr *const replacements[MAX_INDICES]);

/* The same for one variable. */
const Expr *expr_with_index(const Expr *expr, const Expr *index, const Expr *replacement);

/* Replaces one part, which is no operand of a size. */
const Expr *expr_replace(const Expr *expr, const Expr *from, const Expr *to);

/* The distinct parts of the roots, operands first. Sizes count as leaves. NULL roots are skipped.
 */
GPtrArray *expr_parts(const Expr *const *roots, int count);

/* Whether one of those parts is of that kind. */
bool expr_contains(const Expr *root, ExprKind kind);

/* Calls visit(part, data) for each part that is no key of `done`, operands first. It must make the
 * part a key. This looks inside sizes, which may be as deep as a program is long, and so keeps its
 * own stack. */
void expr_visit(const Expr *root, GHashTable *done, GFunc visit, void *data);

/* The parts that every evaluation of `root` reaches. Each comes before all that contain it, even
 * in a side or a body, so computing them in order computes none twice. */
GPtrArray *expr_certain_parts(const Expr *root);

static inline bool expr_is_constant(const Expr *expr) {
    return expr->kind == EXPR_CONSTANT;
}

/* About the instructions that it adds to a kernel, without its operands. */
static inline int expr_weight(const Expr *expr) {
    enum { ELEMENTARY_WEIGHT = 12 };
    if (expr->kind == EXPR_INDEX || expr_is_constant(expr))
        return 0;
    return expr->kind >= EXPR_EXP ? ELEMENTARY_WEIGHT : 1;
}

/* The value of an integer or bool constant. */
static inline int64_t expr_value(const Expr *expr) {
    return (int64_t)expr->value;
}

static inline bool expr_is(const Expr *expr, int64_t value) {
    return expr_is_constant(expr) && !dtype_is_float(expr->dtype) && expr_value(expr) == value;
}

static inline const Expr *expr_size(ExprPool *pool, int64_t value) {
    return expr_integer(pool, DP_INT64, value);
}

static inline uint64_t index_bit(uint64_t number) {
    return UINT64_C(1) << number;
}

#endif
