#include "common/solving.h"

#include "common/claims.h"

/* With no problem, only checks them. */
static bool set_budgets(DpProblem *problem, char **budgets, Outcome *outcome) {
    for (char **budget = budgets; budget && *budget; budget++) {
        g_auto(GStrv) pair = flag_read_pair("--budget", "DEVICE=SIZE", *budget, outcome);
        uint64_t bytes = 0;
        if (!pair || !flag_read_size("--budget", pair[1], &bytes, outcome))
            return false;
        if (problem)
            dp_problem_set_budget(problem, dp_problem_name_device(problem, pair[0]), bytes);
    }
    return true;
}

bool solving_run(Solving *solving, const char *path, const char *policy, char **budgets,
                 Outcome *outcome) {
    solving->policy = DP_POLICY_COST;
    if (!flag_read_policy(policy, &solving->policy, outcome) ||
        !set_budgets(NULL, budgets, outcome) || !claim_input(path, outcome))
        return false;
    progress_step(outcome->progress, "solving");
    solving->problem = dp_problem_load(path, outcome->diagnostics);
    if (solving->problem && set_budgets(solving->problem, budgets, outcome))
        solving->placement =
            dp_problem_solve(solving->problem, solving->policy, outcome->diagnostics);
    return solving->placement != NULL;
}

void solving_clear(Solving *solving) {
    dp_placement_free(solving->placement);
    dp_problem_free(solving->problem);
}
