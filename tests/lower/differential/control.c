/* Statements that pin, branch, call and keep values. */
#include "lower/differential/generator.h"

enum { DEEPEST_BLOCK = 2, MOST_TRIPS = 5 };

bool write_pin(Generator *generator, Value x) {
    if (generator->pins)
        define(generator, x, "on_device(%s, virtual_device=\"%s\", constrain_result=%d)", x.name,
               ANY_OF(generator, "cpu", "cuda:0"), one_in(generator, 4));
    return generator->pins;
}

bool write_tuple(Generator *generator, Value x) {
    Value y = pick(generator);
    Value tuple = fresh(generator, "", x);
    EMIT(generator, "  %s = ((%s, ()), %s);\n", tuple.name, y.name, x.name);
    define(generator, y, "%s.0.0", tuple.name);
    define(generator, x, "%s.1", tuple.name);
    return true;
}

/* Writes the statements of a block that starts from `x`, and returns their last value. If `like`
 * is given, a float, that value has its type. */
static Value write_block(Generator *generator, Value x, const Value *like) {
    guint outer = generator->scope->len;
    generator->depth++;
    g_array_append_val(generator->scope, x);
    for (int left = 1 + below(generator, 2); left > 0; left--)
        write_statement(generator, pick(generator));
    Value result = latest(generator);
    if (like)
        result = conform(generator, count_of(result) ? result : x, *like);
    generator->depth--;
    g_array_set_size(generator->scope, outer);
    return result;
}

/* Both arms give a tuple, with a field that passes through. */
bool write_branch(Generator *generator, Value x) {
    if (generator->depth == DEEPEST_BLOCK)
        return false;
    Value condition = new_input(generator, (Value){.dtype = DP_BOOL}, one_in(generator, 4), 0, 0);
    Value tuple = fresh(generator, "", x);
    EMIT(generator, "  %s = if (%s) {\n", tuple.name, condition.name);
    Value first = write_block(generator, x, NULL);
    EMIT(generator, "    (%s, %s)\n  } else {\n", first.name, x.name);
    Value second = dtype_is_float(first.dtype) && count_of(x) ? write_block(generator, x, &first)
                                                              : partner(generator, first);
    EMIT(generator, "    (%s, %s)\n  };\n", second.name, x.name);
    first.noise = MAX(first.noise, second.noise);
    if (one_in(generator, 3))
        define(generator, x, "%s.1", tuple.name);
    define(generator, first, "%s.0", tuple.name);
    return true;
}

bool write_closure(Generator *generator, Value x) {
    if (generator->depth == DEEPEST_BLOCK)
        return false;
    Value function = fresh(generator, "f", x);
    Value parameter = fresh(generator, "p", x);
    EMIT(generator, "  let %s = fn (%s: %s) {\n", function.name, parameter.name,
         type_of(generator, x).text);
    Value result = write_block(generator, parameter, NULL);
    EMIT(generator, "    %s\n  };\n", result.name);
    if (one_in(generator, 3))
        define(generator, result, "%s(%s)", function.name,
               new_input(generator, x, one_in(generator, 2), -1, 1).name);
    define(generator, result, one_in(generator, 3) ? "@apply(%s, %s)" : "%s(%s)", function.name,
           x.name);
    return true;
}

/* It carries two values, which change places on each trip. */
bool write_recursion(Generator *generator, Value x) {
    if (generator->depth == DEEPEST_BLOCK || !dtype_is_float(x.dtype) || !count_of(x))
        return false;
    Value loop = fresh(generator, "loop", x);
    Value trip = fresh(generator, "trip", x);
    Value carried = fresh(generator, "p", rounded(x, x));
    Value spare = fresh(generator, "p", x);
    Text type = type_of(generator, x);
    EMIT(generator, "  let %s = fn (%s: int32, %s: %s, %s: %s) -> %s { if (less(%s, %d)) {\n",
         loop.name, trip.name, carried.name, type.text, spare.name, type.text, type.text, trip.name,
         below(generator, 4));
    Value next = write_block(generator, carried, &x);
    EMIT(generator, "    %s(add(%s, 1), %s, %s)\n  } else { add(%s, %s) } };\n", loop.name,
         trip.name, spare.name, next.name, carried.name, spare.name);
    define(generator, rounded(x, next), "%s(0, %s, %s)", loop.name, x.name, x.name);
    return true;
}

/* It ends on its count, on a condition that the host computes, or on one that is data. Its two
 * values of state change places on each trip, and it may stack one of them and a value of any type.
 */
bool write_loop(Generator *generator, Value x) {
    if (generator->depth == DEEPEST_BLOCK || !dtype_is_float(x.dtype) || !count_of(x) ||
        x.rank == HIGHEST_RANK || count_of(x) > MOST_ELEMENTS / MOST_TRIPS)
        return false;
    int trips = 1 + below(generator, MOST_TRIPS);
    Value loop = fresh(generator, "", x);
    Value trip = fresh(generator, "trip", x);
    Value left = fresh(generator, "left", x);
    Value carried = fresh(generator, "p", rounded(x, x));
    Value spare = fresh(generator, "p", x);
    Value other = pick(generator);
    Text type = type_of(generator, x);
    EMIT(generator, "  %s = loop(fn (%s, %s, %s: %s, %s: %s) {\n", loop.name, trip.name, left.name,
         carried.name, type.text, spare.name, type.text);
    Value next = write_block(generator, carried, &x);
    int ending = below(generator, 3);
    if (ending == 0)
        EMIT(generator, "    (True");
    else if (ending == 1)
        EMIT(generator, "    (less(%s, %di64)", trip.name, trips - 1);
    else
        EMIT(generator, "    (greater(%s, 1)", left.name);
    EMIT(generator, ", subtract(%s, 1), %s, %s, %s, %s)\n", left.name, spare.name, next.name,
         one_in(generator, 2) ? next.name : carried.name, other.name);
    EMIT(generator, "  }, %di64, True, %d, %s, %s);\n", ending ? INT32_MAX : trips, trips, x.name,
         x.name);

    if (other.rank < HIGHEST_RANK && count_of(other) <= MOST_ELEMENTS / MOST_TRIPS &&
        one_in(generator, 2))
        define(generator, with_axis(other, 0, trips), "%s.4", loop.name);
    if (one_in(generator, 2))
        define(generator, rounded(x, next), "add(%s.1, %s.2)", loop.name, loop.name);
    if (!one_in(generator, 4))
        define(generator, with_axis(rounded(x, next), 0, trips), "%s.3", loop.name);
    else
        define(generator, rounded(x, next), "%s.2", loop.name);
    return true;
}

/* What was read before a write must not see it. */
bool write_reference(Generator *generator, Value x) {
    Value y = partner(generator, x);
    Value cell = fresh(generator, "cell", x);
    Value before = fresh(generator, "v", x);
    Value after = fresh(generator, "v", y);
    EMIT(generator, "  let %s = ref(%s);\n  let %s = ref_read(%s);\n", cell.name, x.name,
         before.name, cell.name);
    EMIT(generator, "  ref_write(%s, %s);\n  let %s = ref_read(%s);\n", cell.name, y.name,
         after.name, cell.name);
    define(generator, after, "copy(%s)", after.name);
    define(generator, before, "copy(%s)", before.name);
    return true;
}
