#include "problems.h"

#include <stdio.h>

enum { PIN_SPACING = 50, REACH = 10, FAN_COUNT = 4, MIB = 1 << 20 };

typedef struct {
    const Case *test;
    DpProblem *problem;
    uint64_t random;
    uint64_t weights; /* bytes, so far */
} Maker;

/* A linear congruential generator, so that every C library makes the same problems. */
static uint32_t draw(Maker *maker, uint32_t count) {
    maker->random = (maker->random * 6364136223846793005U) + 1442695040888963407U;
    return (uint32_t)(maker->random >> 33) % count;
}

static double gpu_time_for(double host_time) {
    return 4.2 + (host_time / 40);
}

/* Devices are numbered from the host. */
static DpValue add_timed(Maker *maker, uint64_t bytes, double host_time, double gpu_time) {
    DpProblem *problem = maker->problem;
    DpValue value = dp_problem_add_value(problem, dp_problem_value_count(problem), bytes);
    for (uint32_t i = 0; i <= maker->test->gpus; i++)
        dp_problem_allow(problem, value, dp_problem_device_at(problem, i),
                         i ? gpu_time : host_time);
    return value;
}

static void add_input(Maker *maker, DpValue value, DpValue input) {
    dp_problem_use(maker->problem, input, value, value);
}

static void add_weight(Maker *maker, DpValue value, uint64_t bytes) {
    if (maker->test->budget && bytes)
        dp_problem_hold(maker->problem, bytes, &value, 1, 0, UINT32_MAX);
    maker->weights += bytes;
}

static DpValue add_operator(Maker *maker, DpValue input, uint64_t bytes, double host_time,
                            uint64_t weight) {
    DpValue value = add_timed(maker, bytes, host_time, gpu_time_for(host_time));
    if (input != DP_NONE)
        add_input(maker, value, input);
    add_weight(maker, value, weight);
    return value;
}

/* Each of these extends the problem past its `last` value, and returns the new last one. */

/* From 256 bytes to 1 MB, and with a weight one time in three. */
static DpValue extend_chain(Maker *maker, DpValue last) {
    uint64_t bytes = 256 + draw(maker, 256);
    bytes <<= draw(maker, 12);
    double host_time = 0.3 + ((double)bytes * 1e-5 * (1 + draw(maker, 30)));
    return add_operator(maker, last, bytes, host_time,
                        draw(maker, 3) ? 0 : bytes * (2 + draw(maker, 18)));
}

static DpValue extend_equal(Maker *maker, DpValue last) {
    return add_operator(maker, last, MIB / 16, 50, MIB);
}

static DpValue extend_halves(Maker *maker, DpValue last) {
    DpValue value =
        add_timed(maker, 64ULL * MIB, last < maker->test->values / 2 ? 100.01 : 99.99, 100);
    add_input(maker, value, last);
    add_weight(maker, value, 64ULL * MIB);
    return value;
}

static DpValue extend_mixed(Maker *maker, DpValue last) {
    DpValue value = extend_chain(maker, last);
    if (value >= REACH)
        add_input(maker, value, value - 2 - draw(maker, REACH - 1));
    return value;
}

static DpValue extend_pinned(Maker *maker, DpValue last) {
    DpValue value = extend_mixed(maker, last);
    uint32_t device = value / PIN_SPACING % (maker->test->gpus + 1);
    if (value % PIN_SPACING == 0)
        dp_problem_pin(maker->problem, value, dp_problem_device_at(maker->problem, device), value);
    return value;
}

/* Two convolutions and a sum, in four stages of smaller images and larger weights. */
static DpValue extend_residual(Maker *maker, DpValue last) {
    uint32_t stage = 4 * last / maker->test->values;
    uint64_t bytes = MIB >> stage;
    DpValue value = last;
    for (int i = 0; i < 2; i++) {
        value = add_operator(maker, value, bytes, 2000, (uint64_t)(MIB / 8) << (2 * stage));
        value = add_operator(maker, value, bytes, (double)bytes * 5e-5, 0);
    }
    add_input(maker, value, last);
    return value;
}

/* Every layer reads the first value as its mask. */
static DpValue extend_transformer(Maker *maker, DpValue last) {
    const uint64_t tokens = MIB / 2;
    const uint64_t square = 4ULL * MIB;
    DpValue normal = add_operator(maker, last, tokens, 40, 4096);
    DpValue queries = add_operator(maker, normal, tokens, 2500, square);
    DpValue keys = add_operator(maker, normal, tokens, 2500, square);
    DpValue values = add_operator(maker, normal, tokens, 2500, square);
    DpValue scores = add_operator(maker, queries, 2 * tokens, 300, 0);
    add_input(maker, scores, keys);
    DpValue softmax = add_operator(maker, scores, 2 * tokens, 200, 0);
    add_input(maker, softmax, 0);
    DpValue attended = add_operator(maker, softmax, tokens, 300, 0);
    add_input(maker, attended, values);
    DpValue middle = add_operator(maker, attended, tokens, 2500, square);
    add_input(maker, middle, last);
    DpValue wide = add_operator(maker, middle, 4 * tokens, 10000, 4 * square);
    DpValue result = add_operator(maker, wide, tokens, 10000, 4 * square);
    add_input(maker, result, middle);
    return result;
}

/* A quarter of all values read one, and another reads them all. */
static DpValue extend_fan(Maker *maker, DpValue last) {
    uint32_t width = (maker->test->values / FAN_COUNT) - 1;
    for (uint32_t i = 0; i < width; i++) {
        double host_time = 5 + draw(maker, 200);
        add_operator(maker, last, 4096, host_time, (uint64_t)(1 + draw(maker, 64)) * MIB / 16);
    }
    DpValue joined = add_operator(maker, DP_NONE, MIB, 100, 0);
    for (uint32_t i = 1; i <= width; i++)
        add_input(maker, joined, last + i);
    return joined;
}

static const struct {
    const char *name;
    DpValue (*extend)(Maker *maker, DpValue last);
} SHAPES[SHAPE_COUNT] = {
    [CHAIN] = {"chain", extend_chain},
    [EQUAL] = {"equal", extend_equal},
    [HALVES] = {"halves", extend_halves},
    [MIXED] = {"mixed", extend_mixed},
    [PINNED] = {"pinned", extend_pinned},
    [RESIDUAL] = {"residual", extend_residual},
    [TRANSFORMER] = {"transformer", extend_transformer},
    [FAN] = {"fan", extend_fan},
};

const char *shape_name(Shape shape) {
    return SHAPES[shape].name;
}

static void add_devices(DpProblem *problem, uint32_t gpus) {
    DpDevice host = dp_problem_add_device(problem, "cpu");
    for (uint32_t gpu = 0; gpu < gpus; gpu++) {
        char name[16];
        snprintf(name, sizeof name, "cuda:%u", gpu);
        dp_problem_add_device(problem, name);
    }
    DpDevice any_gpu = dp_problem_name_device(problem, "cuda");
    dp_problem_add_link(problem, host, any_gpu, 2.4, 2e-5);
    dp_problem_add_link(problem, any_gpu, host, 7.3, 2e-5);
    dp_problem_add_link(problem, any_gpu, any_gpu, 2.4, 3e-6);
}

DpProblem *make_problem(const Case *test) {
    Maker maker = {test, dp_problem_new(), 1, 0};
    add_devices(maker.problem, test->gpus);
    for (DpValue last = add_timed(&maker, MIB / 16, 0, 0); last + 1 < test->values;)
        last = SHAPES[test->shape].extend(&maker, last);
    if (test->budget) {
        dp_problem_hold_live_values(maker.problem);
        for (uint32_t gpu = 1; gpu <= test->gpus; gpu++)
            dp_problem_set_budget(maker.problem, dp_problem_device_at(maker.problem, gpu),
                                  maker.weights * test->budget / 100 / test->gpus);
    }
    return maker.problem;
}
