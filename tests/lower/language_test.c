/* The constructs of the language, compiled and run. */
#include "common/programs.h"

static void run_language(Hardware hardware) {
    static const struct {
        const char *text;
        const char *argument;
        const char *result;
    } CASES[] = {
        {"def @main(%x: int32) { let %add = fn (%a) { fn (%b) { add(add(%a, %b), %x) } }; "
         "%add(10)(100) }",
         "int32: 1", "int32: 111"},
        {"def @even(%n) { if (equal(%n, 0)) { True } else { @odd(subtract(%n, 1)) } }\ndef "
         "@odd(%n) { if (equal(%n, 0)) { False } else { @even(subtract(%n, 1)) } }\ndef @main(%n: "
         "int32) { @even(%n) }",
         "int32: 7", "bool: 0"},
        {"def @main(%n: int32) { let %f = fn (%k: int32) -> int32 { if (less(%k, 2)) { 1 } else { "
         "multiply(%k, fn () { %f(subtract(%k, 1)) }()) } }; %f(%n) }",
         "int32: 5", "int32: 120"},
        {"def @main(%x: int32) { let %c = ref(%x); let %old = ref_read(%c); ref_write(%c, "
         "multiply(%x, 10)); subtract(ref_read(%c), %old) }",
         "int32: 3", "int32: 27"},
        {"def @main(%x: int32) { let %c = ref(fn () { 0 }); ref_write(%c, fn () { let %g = "
         "ref_read(%c); %x }); ref_read(%c)() }",
         "int32: 3", "int32: 3"},
        {"type List[A] { Cons(A, List[A]), Nil }\ndef @map[A, B](%f: fn (A) -> B, %xs: List[A]) -> "
         "List[B] { match (%xs) { Cons(%h, %t) => Cons(%f(%h), @map(%f, %t)), Nil => Nil } }\n"
         "def @pair(%v: int32) { (%v, negative(%v)) }\n"
         "def @main(%x: int32) { match (on_device(@map(@pair, Cons(%x, Cons(5, Nil))), "
         "virtual_device=\"cpu\")) { Cons(_, Nil) => 0, Cons((%a, _), Cons((_, %b), _)) => add(%a, "
         "%b), _ => 1 } }",
         "int32: 2", "int32: -3"},
        {"def @main(%x: Tensor[(?), int32]) { let %grow = fn (%v: Tensor[(?), int32]) -> "
         "Tensor[(?), int32] { if (less(ndarray_size(%v), 5)) { %grow(concatenate((%v, %x))) } "
         "else { %v } }; %grow(%x) }",
         "int32 2: 1 2", "int32 6: 1 2 1 2 1 2"},
        {"type Box[A] { Full(A, A) }\ndef @main(%x: int32) { let %make = Full; let %y = let %z = "
         "add(%x, 1); %0 = add(%z, %z); abs(%0); match (%make(%x, %y)) { Full(%a, %b) => "
         "subtract(%b, %a) } }",
         "int32: 3", "int32: 5"},
        {"def @main(%x: Tensor[(2), int32]) { fn (%p, Primitive=1) { abs(%p) }((let %y = "
         "negative(%x); add(%y, %y))) }",
         "int32 2: 1 -2", "int32 2: 2 4"},
        {"def @main(%x: Tensor[(?), int32]) { add(%x, "
         "memory.alloc_tensor(memory.alloc_storage(64i64, 64i64), 8i64, vm.shape_of(%x), "
         "dtype=\"int32\")) }",
         "int32 2: 1 2", "int32 2: 1 2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_auto(Fixture) fixture = fixture_new(CASES[i].text, hardware);
        FIXTURE_RUN(&fixture, test_tensor(CASES[i].argument));
        fixture_expect(&fixture, 0, CASES[i].result);
    }
}

Test(language, on_the_cpu) {
    run_language(ON_CPU);
}

Test(language, on_the_emulated_device) {
    run_language(ON_EMULATED);
}

Test(language, on_a_gpu) {
    test_require_gpu();
    run_language(ON_GPU);
}

Test(language, tail_calls_pass_the_limit_on_recursion) {
    g_auto(Fixture) fixture =
        fixture_new("def @main(%n: int32) { let %loop = fn (%i: int32) -> int32 { if (less(%i, "
                    "%n)) { %loop(add(%i, 1)) } else { %i } }; %loop(0) }",
                    ON_CPU);
    FIXTURE_RUN(&fixture, test_tensor("int32: 4100000"));
    fixture_expect(&fixture, 0, "int32: 4100000");
}

/* The answer is that of TVM's VM. */
Test(language, three_steps_of_an_lstm) {
    g_autofree char *text = test_read("tests/data/small_lstm.relay");
    for (Hardware hardware = ON_CPU; hardware <= ON_EMULATED; hardware++) {
        g_auto(Fixture) fixture = fixture_new(text, hardware);
        FIXTURE_RUN(
            &fixture,
            test_tensor("float32 1x8: -1.321 0.496 -0.436 -0.4 0.071 -0.141 -0.145 0.912"),
            test_tensor("float32 1x8: 2.021 -0.315 0.426 -0.823 -1.307 -1.342 -1.474 -0.111"),
            test_tensor("float32 1x8: -0.249 1.238 0.314 0.364 -0.476 -0.564 0.823 0.25"));
        fixture_expect(&fixture, 0,
                       "float32 1x8: 0.00270892 -0.0825099 -0.0986461 0.00470973 0.0485532 "
                       "-0.0543068 -0.067225 0.107702");
    }
}

Test(language, tuples_are_flat_at_the_entry) {
    g_auto(Fixture) fixture = fixture_new(
        "def @main(%t: (int32, (int32, bool))) { (%t.1, add(%t.0, %t.1.0)) }", ON_EMULATED);
    cr_assert_str_eq(dp_tensor_spec_name(dp_executable_parameter(fixture.executable, 2)), "t.1.1");
    FIXTURE_RUN(&fixture, test_tensor("int32: 1"), test_tensor("int32: 2"), test_tensor("bool: 1"));
    fixture_expect(&fixture, 1, "bool: 1");
    fixture_expect(&fixture, 2, "int32: 3");
}

static void expect_failure(const char *text, const char *argument, const char *message) {
    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    cr_assert_not(FIXTURE_TRY(&fixture, test_tensor(argument)));
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(fixture.diagnostics, 0)), message);
}

Test(language, what_types_cannot_promise_is_checked_by_the_run) {
    expect_failure("def @three(%v: Tensor[(3), int8]) { if (True) { sum(%v) } else { @three(%v) } "
                   "}\ndef @main(%x: Tensor[(?), int8]) { @three(%x) }",
                   "int8 2: 1 2", "a dimension is 2 where its type says 3");
    expect_failure("type Option { Some(int8), None }\ndef @main(%x: int8) { match? (Some(%x)) { "
                   "None => %x } }",
                   "int8: 1", "no pattern fits");
    expect_failure("def @main(%n: int64) { memory.alloc_tensor(memory.alloc_storage(%n, 64i64), "
                   "0i64, expand_dims(4i64, axis=0)) }",
                   "int64: 15", "16 bytes at offset 0 do not fit");
}

Test(language, a_named_closure_that_never_calls_itself_compiles_without_passes) {
    g_auto(Fixture) fixture =
        fixture_new("def @main(%x: int8) { let %f = fn (%y: int8) { abs(%y) }; %f(%x) }", ON_CPU);
    DpCompileOptions *options = dp_compile_options_new();
    DpPipeline *no_passes = dp_pipeline_new();
    dp_compile_options_set_pipeline(options, no_passes);
    DpExecutable *executable = dp_compile(fixture.plan, options, fixture.diagnostics);
    ASSERT_OK(executable, fixture.diagnostics);
    dp_executable_free(executable);
    dp_pipeline_free(no_passes);
    dp_compile_options_free(options);
}
