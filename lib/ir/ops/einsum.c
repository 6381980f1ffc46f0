/* Sums of products in Einstein's notation. Operands are contracted two at a time, from the left. */
#include "ir/ops/define.h"

#include <string.h>

/* Labels number the axes that "..." can stand for, and then the letters. */
static const char LETTERS[] = G_CSET_A_2_Z G_CSET_a_2_z;
enum { LABEL_COUNT = DP_MAX_RANK + sizeof LETTERS - 1 };
typedef uint64_t LabelSet;

enum { MOST_TERMS = 64 };

static const LabelSet ELLIPSIS_LABELS = (1U << DP_MAX_RANK) - 1;
static const char ELLIPSIS[] = "...";

/* A tensor, with a label on each axis. */
typedef struct {
    const Stage *stage;
    int rank;
    int labels[DP_MAX_RANK];
} LabelledTensor;

static LabelSet labels_of(const LabelledTensor *term) {
    LabelSet set = 0;
    for (int axis = 0; axis < term->rank; axis++)
        set |= index_bit((uint64_t)term->labels[axis]);
    return set;
}

static void append_labels(OperatorCall *call, LabelledTensor *term, LabelSet set) {
    for (; set; set &= set - 1) {
        if (term->rank < DP_MAX_RANK)
            term->labels[term->rank++] = __builtin_ctzll(set);
        else
            refuse(call, "a tensor cannot have more than %d dimensions", DP_MAX_RANK);
    }
}

static LabelledTensor parse_term(OperatorCall *call, const char *text, LabelSet ellipsis) {
    LabelledTensor term = {0};
    const char *dots = strstr(text, ELLIPSIS);
    for (const char *next = text; *next; next++) {
        const char *letter = strchr(LETTERS, *next);
        if (letter)
            append_labels(call, &term, index_bit(DP_MAX_RANK) << (letter - LETTERS));
        else if (next == dots)
            append_labels(call, &term, ellipsis);
        else if (!dots || next < dots || next >= dots + strlen(ELLIPSIS))
            refuse(call, "the subscripts \"%s\" can hold only letters and one \"...\"", text);
    }
    return term;
}

static LabelledTensor parse_operand(OperatorCall *call, const char *text, int operand) {
    int spare = MAX(call->operands[operand]->shape.rank - parse_term(call, text, 0).rank, 0);
    LabelledTensor term = parse_term(call, text, ELLIPSIS_LABELS & ~(ELLIPSIS_LABELS >> spare));
    term.stage = call->operands[operand];
    require_dtype(call, operand, NUMBERS);
    require_same_dtype(call, 0, operand);
    require_rank(call, operand, term.rank);
    return term;
}

/* Without `text`, the result has the ellipsis, and then the letters that occur once, in order. */
static LabelledTensor parse_result(OperatorCall *call, const char *text,
                                   const LabelledTensor *operands) {
    LabelSet seen = 0;
    LabelSet repeated = 0;
    for (int i = 0; i < call->operand_count; i++) {
        for (int axis = 0; axis < operands[i].rank; axis++) {
            LabelSet label = index_bit((uint64_t)operands[i].labels[axis]);
            repeated |= seen & label;
            seen |= label;
        }
    }
    LabelledTensor result = parse_term(call, text ? text : ELLIPSIS, seen & ELLIPSIS_LABELS);
    if (!text)
        append_labels(call, &result, seen & ~repeated & ~ELLIPSIS_LABELS);
    if (labels_of(&result) & ~seen || __builtin_popcountll(labels_of(&result)) != result.rank)
        refuse(call, "each subscript of the result must occur once there, and in some operand");
    return result;
}

/* What a label stands for in one contraction. */
typedef struct {
    Shape extent; /* of rank 1, or 0 if no term has the label */
    const Expr *index;
} LabelAxis;

static const Expr *term_element(const LabelledTensor *term, const LabelAxis *meanings) {
    Position position = {0};
    for (int axis = 0; axis < term->rank; axis++) {
        const LabelAxis *meaning = &meanings[term->labels[axis]];
        const Expr *dim = term->stage->shape.dims[axis];
        position.at[axis] =
            dim == meaning->extent.dims[0]
                ? meaning->index
                : times(meaning->index, expr_cast(invert(equal_int(dim, 1)), DP_INT64));
    }
    return stage_load(term->stage, &position);
}

/* Multiplies one or two terms, and sums over the labels that `result` lacks. */
static void contract(OperatorCall *call, const LabelledTensor *terms, int count,
                     LabelledTensor *result) {
    LabelAxis meanings[LABEL_COUNT] = {0};
    int next_index = DP_MAX_RANK;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < terms[i].rank; axis++) {
            LabelAxis *meaning = &meanings[terms[i].labels[axis]];
            meaning->extent =
                broadcast_shapes(call, &meaning->extent,
                                 &(Shape){.rank = 1, .dims = {terms[i].stage->shape.dims[axis]}});
            meaning->index = expr_index(call->pool, next_index++);
        }
    }
    Shape shape = {.rank = result->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = meanings[result->labels[axis]].extent.dims[0];
        meanings[result->labels[axis]].index = call->axes.at[axis];
    }
    const Expr *body = term_element(&terms[0], meanings);
    if (count == 2)
        body = times(body, term_element(&terms[1], meanings));
    for (int label = LABEL_COUNT - 1; label >= 0; label--)
        if (meanings[label].index && !(labels_of(result) & index_bit((uint64_t)label)))
            body =
                expr_reduce(EXPR_ADD, meanings[label].index, meanings[label].extent.dims[0], body);
    result->stage = add_map(call, &shape, body);
}

static void set_contraction_result(OperatorCall *call, LabelledTensor *terms,
                                   LabelledTensor result) {
    int last = call->operand_count - 1;
    for (int i = 1; i < last && !call->error; i++) {
        LabelSet needed = labels_of(&result);
        for (int later = i + 1; later <= last; later++)
            needed |= labels_of(&terms[later]);
        LabelledTensor partial = {0};
        append_labels(call, &partial, needed & (labels_of(&terms[i - 1]) | labels_of(&terms[i])));
        contract(call, &terms[i - 1], 2, &partial);
        terms[i] = partial;
    }
    if (call->error)
        return;
    contract(call, &terms[MAX(last - 1, 0)], last ? 2 : 1, &result);
    set_result(call, result.stage);
}

static void define_einsum(OperatorCall *call) {
    g_autoptr(GString) equation = g_string_new(attribute_string(call, "equation", ""));
    g_string_replace(equation, " ", "", 0);
    char *arrow = strstr(equation->str, "->");
    if (arrow)
        *arrow = '\0';
    g_auto(GStrv) subscripts = g_strsplit(equation->str, ",", -1);
    int count = MAX((int)g_strv_length(subscripts), 1);
    if (count != call->operand_count) {
        refuse(call, "the equation has %d operands, not %d", count, call->operand_count);
        return;
    }
    in_range(call, "the number of operands", count, 1, MOST_TERMS);
    if (call->error)
        return;
    LabelledTensor *terms = ARENA_NEW(&call->formula->arena, LabelledTensor, count);
    for (int i = 0; i < count; i++)
        terms[i] = parse_operand(call, subscripts[i] ? subscripts[i] : "", i);
    set_contraction_result(call, terms,
                           parse_result(call, arrow ? arrow + strlen("->") : NULL, terms));
}

static const Operator OPERATORS[] = {
    {"einsum", 1, define_einsum, ATTRIBUTES({"equation", ATTR_STRING}),
     .flags = OPERATOR_TAKES_TUPLE},
};

const OperatorFamily EINSUM_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};
