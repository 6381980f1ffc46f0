#include "runtime/vm/random_keys.h"

#include "runtime/vm/instructions.h"
#include "support/diagnostics.h"
#include "support/splitmix.h"

#include <errno.h>
#include <unistd.h>

void random_keys_clear(RandomKeys *keys) {
    g_clear_pointer(&keys->seeded_draws, g_hash_table_unref);
}

void random_keys_seed(RandomKeys *keys, uint64_t seed) {
    keys->has_seed = true;
    keys->seed = seed;
    keys->run = 0;
}

void random_keys_rewind(RandomKeys *keys) {
    keys->unseeded_draws = 0;
    if (keys->seeded_draws)
        g_hash_table_remove_all(keys->seeded_draws);
}

/* `stream` keeps the call's seed apart from an equal one in the program. */
static int64_t make_key(const RandomKeys *keys, uint64_t seed, uint64_t stream, uint64_t draw) {
    return (int64_t)splitmix_at(splitmix_at(splitmix_at(seed, stream), keys->run), draw);
}

static int64_t draw_seeded(RandomKeys *keys, uint64_t seed) {
    if (!keys->seeded_draws)
        keys->seeded_draws = g_hash_table_new(NULL, NULL);
    size_t draw = GPOINTER_TO_SIZE(g_hash_table_lookup(keys->seeded_draws, GSIZE_TO_POINTER(seed)));
    g_hash_table_insert(keys->seeded_draws, GSIZE_TO_POINTER(seed), GSIZE_TO_POINTER(draw + 1));
    return make_key(keys, seed, 1, draw);
}

/* draw result, [seed]: the next key of that seed, or else of the call's. */
bool op_draw(Machine *machine) {
    RandomKeys *keys = &machine->random_keys;
    if (machine->instruction.count > 1)
        return write_size(machine, draw_seeded(keys, (uint64_t)read_size(machine, 1)));
    if (!keys->has_seed && getentropy(&keys->seed, sizeof keys->seed) != 0) {
        diagnostics_error(machine->diagnostics, "file-error", "cannot get a random seed: %s",
                          g_strerror(errno));
        return false;
    }
    keys->has_seed = true;
    return write_size(machine, make_key(keys, keys->seed, 0, keys->unseeded_draws++));
}
