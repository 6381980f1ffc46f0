/* Which temporaries share memory. */
#include "common/programs.h"

Test(memory, temporaries_of_a_chain_share_two_places) {
    g_autoptr(GString) text =
        g_string_new("def @main(%x: Tensor[(8, 8), float32]) { %0 = nn.dense(%x, %x);");
    for (int i = 0; i < 20; i++)
        g_string_append_printf(text, "%%%d = nn.dense(%%%d, %%x);", i + 1, i);
    g_auto(Fixture) fixture =
        fixture_new(g_string_append(text, "sum(%20, axis=[0]) }")->str, ON_EMULATED);
    g_autofree char *listing = dp_executable_to_text(fixture.executable);
    g_auto(GStrv) pieces = g_strsplit(listing, "alloc_storage", -1);
    cr_assert_eq(g_strv_length(pieces) - 1, 2,
                 "one for the temporaries and one for the result:\n%s", listing);
    ASSERT_CONTAINS(pieces[1], "bytes=512");
    float shift[8][8] = {{0}};
    for (int i = 0; i < 8; i++)
        shift[i][(i + 1) % 8] = i == 0 ? 2 : 1;
    FIXTURE_RUN(&fixture, dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){8, 8}, shift, NULL));
    fixture_expect(&fixture, 0, "float32 8: 8 4 4 4 16 8 8 8");
}
