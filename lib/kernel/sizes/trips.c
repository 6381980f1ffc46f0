/* Counts the trips of a loop whose counter goes from one constant to another in constant steps. */
#include "ir/formula/scalar.h"
#include "ir/loop.h"
#include "ir/passes/analysis.h"
#include "kernel/sizes/frequency.h"

#include <math.h>

/* Exporters write "no bound" as the greatest integer. */
enum { UNBOUNDED_TRIPS = INT32_MAX };

/* How deep an expression may be. Each level looks at no more than two operands. */
enum { MAX_DEPTH = 8 };

/* A function that calls itself, or the body of a loop node. */
typedef struct {
    const DpModule *module;
    BlockId body;
    NodeId entry; /* the call from outside, or the loop node */
    NodeId again; /* the call from inside, or the tuple that the body gives */
} CountedLoop;

/* A number that is start + step * k on trip k, counted from 0. Either is NaN if it is unknown. */
typedef struct {
    double start;
    double step;
} Line;

static const Line UNKNOWN = {NAN, NAN};

static bool is_call_of(const DpModule *module, NodeId id, const char *name) {
    const Node *node = module_node(module, id);
    return node->kind == NODE_OPERATOR && g_str_equal(node->op->name, name);
}

/* Whether the node has the value of its first operand, as far as counting goes. */
static bool is_transparent(const DpModule *module, NodeId id) {
    static const char *const OPERATORS[] = {"copy", "reshape", "squeeze", "expand_dims", "min",
                                            "max",  "all",     "any",     "as_size"};
    const Node *node = module_node(module, id);
    for (size_t i = 0; i < G_N_ELEMENTS(OPERATORS); i++)
        if (is_call_of(module, id, OPERATORS[i]))
            return true;
    return node_passes_on(node) ||
           (is_call_of(module, id, "cast") && node->type->dtype == DP_INT64 &&
            !dtype_is_float(module_node(module, module_operand(module, id, 0))->type->dtype));
}

static NodeId underlying(const DpModule *module, NodeId id) {
    while (is_transparent(module, id))
        id = module_operand(module, id, 0);
    return id;
}

/* The operand that `call` has for parameter `index`. A loop node has none for its trip. */
static NodeId argument_of(const DpModule *module, NodeId call, uint32_t index) {
    switch (module_node(module, call)->kind) {
    case NODE_LOOP: return module_operand(module, call, LOOP_STATE + index - 1);
    case NODE_TUPLE: return module_operand(module, call, index);
    default: return module_operand(module, call, index + 1);
    }
}

/* What `call` passes for a parameter of the loop, or for a field of one. NO_ID if that is unknown.
 */
static NodeId passed_for(const CountedLoop *loop, NodeId call, NodeId id) {
    const DpModule *module = loop->module;
    const Node *node = module_node(module, id);
    if (node->kind == NODE_FIELD &&
        module_node(module, module_operand(module, id, 0))->kind == NODE_PARAMETER) {
        NodeId tuple = passed_for(loop, call, module_operand(module, id, 0));
        return tuple != NO_ID && module_node(module, tuple)->kind == NODE_TUPLE
                   ? underlying(module, module_operand(module, tuple, node->field))
                   : NO_ID;
    }
    const Block *body = module_block(module, loop->body);
    for (uint32_t i = 0; i < body->parameter_count; i++)
        if (ids_at(body->nodes, i) == id)
            return underlying(module, argument_of(module, call, i));
    return NO_ID;
}

static bool is_same_variable(const DpModule *module, NodeId a, NodeId b) {
    const Node *first = module_node(module, a);
    const Node *second = module_node(module, b);
    return a == b || (first->kind == NODE_FIELD && second->kind == NODE_FIELD &&
                      first->field == second->field &&
                      module_operand(module, a, 0) == module_operand(module, b, 0));
}

static Line line_of(const CountedLoop *loop, NodeId id, int depth);

static double constant_of(const CountedLoop *loop, NodeId id, int depth) {
    Line line = line_of(loop, id, depth);
    return line.step == 0 ? line.start : NAN;
}

/* By how much `next` exceeds `variable`. */
static double step_between(const CountedLoop *loop, NodeId variable, NodeId next, int depth) {
    const DpModule *module = loop->module;
    if (is_same_variable(module, variable, next))
        return 0;
    bool adds = is_call_of(module, next, "add");
    for (uint32_t side = 0; side < (adds ? 2U : is_call_of(module, next, "subtract")); side++)
        if (is_same_variable(module, variable,
                             underlying(module, module_operand(module, next, side))))
            return (adds ? 1 : -1) * constant_of(loop, module_operand(module, next, !side), depth);
    return NAN;
}

static Line combine(const CountedLoop *loop, NodeId id, double sign, int depth) {
    Line left = line_of(loop, module_operand(loop->module, id, 0), depth);
    Line right = line_of(loop, module_operand(loop->module, id, 1), depth);
    return (Line){left.start + sign * right.start, left.step + sign * right.step};
}

static Line line_of(const CountedLoop *loop, NodeId id, int depth) {
    const DpModule *module = loop->module;
    id = underlying(module, id);
    const Node *node = module_node(module, id);
    if (depth++ == MAX_DEPTH || type_element_count(node->type) != 1)
        return UNKNOWN;
    if (node->kind == NODE_CONSTANT) {
        const void *data = constant_small_data(module_constant(module, node->constant));
        return (Line){scalar_to_real(node->type->dtype, scalar_load(node->type->dtype, data, 0)),
                      0};
    }
    if (is_call_of(module, id, "add") || is_call_of(module, id, "subtract"))
        return combine(loop, id, is_call_of(module, id, "add") ? 1 : -1, depth);
    if (module_node(module, loop->entry)->kind == NODE_LOOP && id == loop_trip(module, loop->entry))
        return (Line){0, 1};
    NodeId first = passed_for(loop, loop->entry, id);
    NodeId next = passed_for(loop, loop->again, id);
    if (first == NO_ID || next == NO_ID)
        return UNKNOWN;
    return (Line){constant_of(loop, first, depth), step_between(loop, id, next, depth)};
}

/* A comparison, as the signs of left - right for which it holds. */
enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

/* The first trip on which the sign of `difference` is not among `signs`, or NaN. */
static double first_failure(Line difference, unsigned signs) {
    double zero = -difference.start / difference.step;
    const double changes[] = {0, ceil(zero), floor(zero) + 1};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        double value = difference.start + difference.step * changes[i];
        unsigned sign =
            (value < 0 ? BELOW : 0) | (value == 0 ? EQUAL : 0) | (value > 0 ? ABOVE : 0);
        if (changes[i] >= 0 && sign & ~signs)
            return changes[i];
    }
    return NAN;
}

/* For how many trips a condition is `wanted`, or NaN. Of two that must both hold, one that can be
 * counted bounds the loop, and is taken as its count. */
static double trips_while(const CountedLoop *loop, NodeId id, bool wanted, int depth) {
    static const struct {
        const char *name;
        unsigned signs;
    } COMPARISONS[] = {
        {"less", BELOW},    {"less_equal", BELOW | EQUAL},    {"equal", EQUAL},
        {"greater", ABOVE}, {"greater_equal", ABOVE | EQUAL}, {"not_equal", BELOW | ABOVE}};
    const DpModule *module = loop->module;
    id = underlying(module, id);
    if (depth++ == MAX_DEPTH)
        return NAN;
    if (is_call_of(module, id, "logical_not"))
        return trips_while(loop, module_operand(module, id, 0), !wanted, depth);
    if (is_call_of(module, id, wanted ? "logical_and" : "logical_or"))
        return fmin(trips_while(loop, module_operand(module, id, 0), wanted, depth),
                    trips_while(loop, module_operand(module, id, 1), wanted, depth));
    for (size_t i = 0; i < G_N_ELEMENTS(COMPARISONS); i++)
        if (is_call_of(module, id, COMPARISONS[i].name))
            return first_failure(combine(loop, id, -1, depth),
                                 wanted ? COMPARISONS[i].signs : ~COMPARISONS[i].signs);
    return NAN;
}

double trips_count(const DpModule *module, const NodeId *owners, NodeId entry, NodeId again) {
    BlockId block = module_node(module, again)->block;
    CountedLoop loop = {
        module, module_function(module, module_block(module, block)->function)->body, entry, again};
    double trips = NAN;
    for (; block != loop.body; block = module_block(module, block)->parent) {
        const Node *branch = module_node(module, owners[block]);
        if (branch->kind == NODE_IF)
            trips = fmin(trips, trips_while(&loop, module_operand(module, owners[block], 0),
                                            block == branch->first_arm, 0));
    }
    return trips < UNBOUNDED_TRIPS ? trips : NAN;
}

double trips_of_loop(const DpModule *module, NodeId id, double count) {
    const Block *body = loop_body(module, id);
    double trips = count;
    if (module_node(module, body->result)->kind == NODE_TUPLE) {
        CountedLoop loop = {module, module_function(module, body->function)->body, id,
                            body->result};
        trips =
            fmin(trips, 1 + trips_while(&loop, module_operand(module, body->result, 0), true, 0));
    }
    return trips < UNBOUNDED_TRIPS ? fmax(trips, 0) : NAN;
}
