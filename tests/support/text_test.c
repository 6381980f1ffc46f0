#include "support/text.h"

#include <criterion/criterion.h>

static void expect_text(ShortText text, const char *expected) {
    cr_assert_str_eq(text.text, expected);
}

Test(text, numbers_are_short_and_exact) {
    expect_text(text_of_bytes(1), "1 byte");
    expect_text(text_of_bytes(1536), "1.5 KiB");
    expect_text(text_of_bytes(UINT64_MAX), "16.0 EiB");
    expect_text(text_of_real(0.1F, true), "0.1");
    expect_text(text_of_real(0.1 + 0.2, false), "0.30000000000000004");
}

Test(text, json_strings_are_always_valid) {
    g_autoptr(GString) out = g_string_new(NULL);
    text_append_json(out, "a\"\\\n\xff");
    cr_assert_str_eq(out->str, "\"a\\\"\\\\\\u000a\xef\xbf\xbd\"");
}
