/* Running the programs of generator.h. */
#ifndef DP_TESTS_PLANNER_GENERATED_RUNS_H
#define DP_TESTS_PLANNER_GENERATED_RUNS_H

#include "common/programs.h"

/* On the generated arguments. Asserts that it works. */
void run_generated(Fixture *fixture);

/* Runs `placed`, which must give what its `text` gives with the host in place of every device. */
void expect_result_of_host(Fixture *placed, const char *text);

#endif
