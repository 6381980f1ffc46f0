/* The budgets, times and links of a device and of its memory scopes. */
#include "shell.h"

#define CARD(BYTES) "{'name': 'cuda:0', 'memory': " #BYTES "}"
#define TEXTURE(BYTES) "{'name': 'cuda:0/texture', 'memory': " #BYTES "}"
#define NODE(NAME, BYTES)                                                                          \
    "{'name': '" NAME "', 'inputs': [], 'bytes': 1, 'resident': " #BYTES ", "                      \
    "'cost': {'cpu': 90, 'cuda:0/texture': 1, 'cuda:0': 5}}"

static json_t *solve(Shell *shell, const char *devices, const char *nodes) {
    g_autofree char *problem = g_strdup_printf(
        "{'devices': [{'name': 'cpu'}, %s], 'links': [], 'nodes': [%s]}", devices, nodes);
    shell_write(shell, "p.json", g_strdelimit(problem, "'", '"'));
    shell_run(shell, 0, "devplan solve $T/p.json --format json");
    return shell_json(shell, NULL);
}

Test(scopes, each_keeps_its_own_budget_and_time_in_either_order) {
    static const char *const ORDERS[] = {CARD(1000) "," TEXTURE(100), TEXTURE(100) "," CARD(1000)};
    g_auto(Shell) shell = shell_new(ON_CPU);
    for (size_t i = 0; i < G_N_ELEMENTS(ORDERS); i++) {
        json_t *answer = solve(&shell, ORDERS[i], NODE("large", 500) "," NODE("small", 100));
        cr_assert_str_eq(member_string(answer, "placement.large"), "cuda:0");
        cr_assert_str_eq(member_string(answer, "placement.small"), "cuda:0/texture");
        cr_assert_eq(member_number(answer, "cost"), 6);
    }
}

Test(scopes, together_they_stay_within_the_budget_of_their_device) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    json_t *answer = solve(&shell, CARD(200) "," TEXTURE(100),
                           NODE("a", 100) "," NODE("b", 100) "," NODE("c", 100));
    cr_assert_eq(member_number(answer, "cost"), 1 + 5 + 90);
    cr_assert_eq(member_number(answer, "devices.1.peak"), 200);
}

Test(scopes, a_module_is_held_to_both_budgets) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x {virtual_device=\"cuda:0/texture\"}: Tensor[(512), int8],\n"
                "          %y {virtual_device=\"cuda:0/global\"}: Tensor[(4096), int8],\n"
                "          virtual_device=\"cuda:0/global\") { %y }");
    shell_refuse(&shell, 1,
                 "devplan plan $T/a.relay --budget cuda:0/texture=100 --budget cuda:0=1M",
                 "needs 512 bytes on cuda:0/texture");
    shell_refuse(&shell, 1, "devplan plan $T/a.relay --budget cuda:0=4K --budget cuda:0/texture=1M",
                 "on cuda:0, which is 512 bytes more");
    shell_run(&shell, 0, "devplan plan $T/a.relay --budget cuda:0=1M --budget cuda:0/texture=512");
    ASSERT_CONTAINS(shell.out, "512 bytes of 512 bytes on cuda:0/texture");
}
