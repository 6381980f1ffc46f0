/* Programmatic dependent launch, on the mock of the driver. */
#include "common/programs.h"
#include "faults/mock_driver.h"
#include "faults/saboteur.h"

/* The first run launches its kernels one by one, and the second records them. */
static void expect_overlaps(bool overlaps) {
    g_auto(Fixture) compiled =
        fixture_new("def @main(%x: Tensor[(2), int32]) {"
                    "cumsum(cumsum(cumsum(cumsum(%x, axis=0), axis=0), axis=0), axis=0) }",
                    ON_EMULATED);
    saboteur.victims = g_ptr_array_new();
    mock_driver_install(compiled.executable);
    g_auto(Fixture) fixture = {.runtime = test_runtime(ON_GPU)};
    fixture.program = dp_program_new(fixture.runtime, compiled.executable, NULL);
    fixture.call = dp_call_new(fixture.program);
    g_autoptr(DpTensor) x = test_tensor("int32 2: 1 2");
    g_autoptr(DpTensor) there = dp_tensor_to(x, fixture.runtime, "cuda:0", NULL);
    dp_call_set_argument(fixture.call, "x", there);
    for (unsigned run = 0; run < 2; run++) {
        mock_card.overlaps = 0;
        cr_assert(dp_call_run(fixture.call, NULL));
        uint64_t kernels = dp_call_launch_count(fixture.call, NULL);
        cr_expect_eq(mock_card.overlaps, overlaps && run ? kernels - 1 : 0, "run %u", run);
        fixture_expect(&fixture, 0, "int32 2: 1 6");
    }
}

Test(overlap, only_the_edges_of_graphs_are_programmatic, .init = mock_driver_require) {
    expect_overlaps(true);
}

Test(overlap, none_are_with_an_older_driver, .init = mock_driver_require) {
    mock_card.lacks_overlap = true;
    expect_overlaps(false);
}
