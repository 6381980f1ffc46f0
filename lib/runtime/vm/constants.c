/* A driver rounds each large allocation up to whole pages, so a site's constants share theirs. The
 * small ones are apart from the large, since a result that is a constant keeps its group alive. */
#include "runtime/vm/constants.h"

enum { LARGE_CONSTANT_BYTES = 64 << 10 };

static size_t stored_bytes(const ExecutableConstant *constant) {
    return tensor_storage_bytes(g_bytes_get_size(constant->data));
}

/* A weight that the compiler made stays in the executable, so a copy on the host would double it.
 * A mapped file may change. */
static ConstantGroup group_of(const DpProgram *program, const ExecutableConstant *constant) {
    const void *start = g_bytes_get_data(constant->data, NULL);
    if (g_bytes_get_size(constant->data) < LARGE_CONSTANT_BYTES)
        return CONSTANTS_SMALL;
    bool can_borrow = processor_is_host(program_processor(program, constant->spec.device)) &&
                      address_of(start) % TENSOR_ALIGNMENT == 0 &&
                      !mappings_contain(program->executable->mappings, start);
    return can_borrow ? CONSTANTS_BORROWED : CONSTANTS_LARGE;
}

void constants_count(DpProgram *program) {
    for (uint32_t i = 0; i < program->executable->constants->len; i++) {
        const ExecutableConstant *constant = executable_constant(program->executable, i);
        Site *site = program_site(program, constant->spec.device);
        site->memory.constant_bytes[group_of(program, constant)] += stored_bytes(constant);
    }
}

static bool fill(const Tensor *tensor, GBytes *data, const Mappings *mappings,
                 DpDiagnostics *diagnostics) {
    g_auto(Pieces) pieces = pieces_of(mappings, data);
    while (pieces_next(&pieces, diagnostics)) {
        Location to = tensor_location(tensor);
        to.address += pieces.offset;
        Location from = {.address = address_of(pieces.data)};
        if (!processor_copy(to, from, pieces.size, diagnostics))
            return false;
    }
    return !pieces.failed;
}

static bool load_group(DpProgram *program, const Site *site, ConstantGroup group,
                       DpDiagnostics *diagnostics) {
    const DpExecutable *executable = program->executable;
    size_t size = site->memory.constant_bytes[group];
    if (!size)
        return true;
    PoolBlock *block = site_memory_take_constants(&site->memory, group, diagnostics);
    Storage *whole = storage_in(block, site->processor, size);
    bool loaded = whole != NULL;
    size_t offset = 0;
    for (uint32_t i = 0; loaded && i < executable->constants->len; i++) {
        const ExecutableConstant *constant = executable_constant(executable, i);
        const DpTensorSpec *spec = &constant->spec;
        if (program_site(program, spec->device) != site || group_of(program, constant) != group)
            continue;
        Storage *part = storage_part(whole, offset, g_bytes_get_size(constant->data));
        program->constants[i] =
            tensor_adopt(part, 0, part->size, spec->dtype, spec->rank, spec->dims);
        loaded = fill(program->constants[i], constant->data, executable->mappings, diagnostics);
        offset += stored_bytes(constant);
    }
    object_release((Object *)whole);
    return loaded;
}

bool constants_load(DpProgram *program, DpDiagnostics *diagnostics) {
    for (uint32_t i = 0; i < program->executable->constants->len; i++) {
        const ExecutableConstant *constant = executable_constant(program->executable, i);
        const DpTensorSpec *spec = &constant->spec;
        if (group_of(program, constant) == CONSTANTS_BORROWED)
            program->constants[i] =
                tensor_borrow(NULL, constant->data, spec->dtype, spec->rank, spec->dims);
    }
    for (const Site *site = program->sites; site < program->sites + program->site_count; site++)
        if (!load_group(program, site, CONSTANTS_SMALL, diagnostics) ||
            !load_group(program, site, CONSTANTS_LARGE, diagnostics))
            return false;
    return true;
}
