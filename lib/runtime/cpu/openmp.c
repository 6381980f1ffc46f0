#include "runtime/cpu/openmp.h"

#define SYMBOL_ROW(name, official, ...) {#official, offsetof(OpenMp, name)},
static const Symbol SYMBOLS[] = {OPENMP_FUNCTIONS(SYMBOL_ROW){0}};

bool openmp_find(OpenMp *openmp, void *library) {
    return !library_find(library, SYMBOLS, openmp);
}

OpenMpSettings openmp_ask_for(const OpenMp *openmp, unsigned threads) {
    OpenMpSettings before = {openmp->max_threads(), openmp->is_dynamic()};
    openmp->set_max_threads((int)threads);
    openmp->set_dynamic(false);
    return before;
}

void openmp_restore(const OpenMp *openmp, OpenMpSettings settings) {
    openmp->set_max_threads(settings.max_threads);
    openmp->set_dynamic(settings.is_dynamic);
}

typedef struct {
    const OpenMp *openmp;
    int size;
} Census;

static void count_from_inside(void *data) {
    Census *census = data;
    if (census->openmp->thread_number() == 0)
        census->size = census->openmp->team_size();
}

unsigned openmp_count_team(const OpenMp *openmp) {
    Census census = {openmp, 1};
    openmp->parallel(count_from_inside, &census, 0, 0);
    return (unsigned)census.size;
}

bool openmp_allows(const OpenMp *openmp, unsigned threads) {
    return !openmp->in_parallel() && openmp->max_active_levels() > 0 &&
           openmp->thread_limit() >= (int)threads;
}
