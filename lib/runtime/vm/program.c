#include "runtime/vm/program.h"

#include "runtime/format/bytecode.h"
#include "runtime/runtime.h"
#include "support/diagnostics.h"
#include "support/ids.h"

enum { LEAST_BORROWED_BYTES = 64 << 10 };

static bool open_device(DpProgram *program, DeviceId device, DpDiagnostics *diagnostics) {
    if (program->site_of_device[device] != NO_ID)
        return true;
    Processor *processor = runtime_processor(
        program->runtime, device_table_get(program->executable->devices, device), diagnostics);
    if (!processor)
        return false;
    uint32_t site = 0;
    while (site < program->site_count && program->sites[site].processor != processor)
        site++;
    const GArray *budgets = program->executable->budgets;
    if (site == program->site_count) {
        size_t budget = device < budgets->len ? g_array_index(budgets, uint64_t, device) : 0;
        program->sites[program->site_count++] = (Site){.processor = processor, .budget = budget};
        pool_add_budget(processor->pools[MEMORY_DEVICE], budget);
    }
    program->site_of_device[device] = site;
    return true;
}

static bool open_devices_of(DpProgram *program, const GArray *specs, DpDiagnostics *diagnostics) {
    for (uint32_t i = 0; i < specs->len; i++)
        if (!open_device(program, g_array_index(specs, DpTensorSpec, i).device, diagnostics))
            return false;
    return true;
}

static bool load_kernel(DpProgram *program, const ExecutableKernel *kernel, DeviceId device,
                        DpDiagnostics *diagnostics) {
    Site *site = program_site(program, device);
    Backend *backend = site->processor->backend;
    bool runs_ptx = backend->table->runs_ptx;
    if (runs_ptx ? !kernel->threads_per_item : kernel->host_offset == NO_HOST_CODE) {
        bool emulated = !runs_ptx && !processor_is_host(site->processor);
        DpDiagnostic *error = diagnostics_error(
            diagnostics, "missing-code", "kernel %s has no %s, so it cannot run on %s%s",
            kernel->name, runs_ptx ? "PTX" : "host code", emulated ? "the emulated " : "",
            backend->name.text);
        if (emulated)
            diagnostic_set_help(
                error,
                "compile it with dp_compile_options_set_emulation(), or run it without --emulate");
        return false;
    }
    if (!site->code)
        site->code = backend->table->load(backend, program->executable, diagnostics);
    return site->code;
}

/* Opens the devices that the function names, and loads the code that it launches on them. */
static bool prepare_function(DpProgram *program, const ExecutableFunction *function,
                             DpDiagnostics *diagnostics) {
    for (uint32_t offset = 0; offset < function->code->len;) {
        Instruction instruction = instruction_next(ids_data(function->code), &offset);
        const uint32_t *operands = instruction.operands;
        for (uint32_t i = 0; i < instruction.count; i++)
            if (opcode_operand_letter(instruction.opcode, operands, i) == 'd' &&
                !open_device(program, operands[i], diagnostics))
                return false;
        if (instruction.opcode == OP_EXTERNAL &&
            !runtime_function(program->runtime, program->executable->messages->pdata[operands[1]],
                              diagnostics))
            return false;
        if (instruction.opcode == OP_LAUNCH &&
            !load_kernel(program, executable_kernel(program->executable, operands[LAUNCH_KERNEL]),
                         operands[LAUNCH_DEVICE], diagnostics))
            return false;
    }
    return true;
}

static Tensor *copy_constant(const ExecutableConstant *constant, const Mappings *mappings,
                             Processor *processor, DpDiagnostics *diagnostics) {
    const DpTensorSpec *spec = &constant->spec;
    Tensor *tensor = tensor_allocate(processor, spec->dtype, spec->rank, spec->dims, diagnostics);
    g_auto(Pieces) pieces = pieces_of(mappings, constant->data);
    bool copied = tensor != NULL;
    while (copied && pieces_next(&pieces, diagnostics)) {
        Location to = {processor, tensor_location(tensor).address + pieces.offset};
        Location from = {.address = address_of(pieces.data)};
        copied = processor_copy(to, from, pieces.size, diagnostics);
    }
    if (!copied || pieces.failed)
        g_clear_pointer(&tensor, tensor_release);
    return tensor;
}

/* A weight that the compiler made stays in the executable, so a copy on the host would double it.
 * A mapped file may change, and a budget's pool must see all that it holds. */
static bool can_borrow(const DpProgram *program, const Site *site, GBytes *data) {
    const void *start = g_bytes_get_data(data, NULL);
    return processor_is_host(site->processor) && !site->budget &&
           g_bytes_get_size(data) >= LEAST_BORROWED_BYTES &&
           address_of(start) % TENSOR_ALIGNMENT == 0 &&
           !mappings_contain(program->executable->mappings, start);
}

static bool load_constant(DpProgram *program, uint32_t index, DpDiagnostics *diagnostics) {
    const ExecutableConstant *constant = executable_constant(program->executable, index);
    const DpTensorSpec *spec = &constant->spec;
    if (!open_device(program, spec->device, diagnostics))
        return false;
    Site *site = program_site(program, spec->device);
    site->constant_bytes += tensor_storage_bytes(g_bytes_get_size(constant->data));
    program->constants[index] =
        can_borrow(program, site, constant->data)
            ? tensor_borrow(NULL, constant->data, spec->dtype, spec->rank, spec->dims)
            : copy_constant(constant, program->executable->mappings, site->processor, diagnostics);
    return program->constants[index];
}

/* Graphs take device memory that no plan counts, so a site with a budget has none. */
static void prepare_graphs(Site *site) {
    if (site->code && site->processor->backend->has_graphs && !site->budget)
        site->graphs = graphs_new(site->processor->backend);
}

static bool load(DpProgram *program, DpDiagnostics *diagnostics) {
    const DpExecutable *executable = program->executable;
    bool loaded = open_devices_of(program, executable->parameters, diagnostics) &&
                  open_devices_of(program, executable->results, diagnostics);
    for (uint32_t i = 0; loaded && i < executable->functions->len; i++)
        loaded = prepare_function(program, executable_function(executable, i), diagnostics);
    for (uint32_t i = 0; loaded && i < executable->constants->len; i++)
        loaded = load_constant(program, i, diagnostics);
    for (uint32_t i = 0; runtime_uses_graphs(program->runtime) && i < program->site_count; i++)
        prepare_graphs(&program->sites[i]);
    return loaded;
}

DpProgram *dp_program_new(DpRuntime *runtime, const DpExecutable *executable,
                          DpDiagnostics *diagnostics) {
    uint32_t device_count = device_table_count(executable->devices);
    DpProgram *program = g_new0(DpProgram, 1);
    atomic_init(&program->references, 1);
    program->runtime = runtime_retain(runtime);
    program->executable = executable_retain(executable);
    program->sites = g_new0(Site, device_count);
    program->site_of_device = ids_unset(device_count);
    program->constants = g_new0(Tensor *, executable->constants->len);
    program->parameter_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = executable->parameters->len; i-- > 0;)
        g_hash_table_insert(program->parameter_numbers,
                            dp_executable_parameter(executable, i)->name, GUINT_TO_POINTER(i + 1));
    if (load(program, diagnostics))
        return program;
    dp_program_free(program);
    return NULL;
}

DpProgram *program_retain(DpProgram *program) {
    atomic_fetch_add(&program->references, 1);
    return program;
}

void dp_program_free(DpProgram *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) != 1)
        return;
    for (uint32_t i = 0; i < program->site_count; i++) {
        Backend *backend = program->sites[i].processor->backend;
        pool_remove_budget(program->sites[i].processor->pools[MEMORY_DEVICE],
                           program->sites[i].budget);
        graphs_free(program->sites[i].graphs);
        if (program->sites[i].code)
            backend->table->unload(backend, program->sites[i].code);
    }
    for (uint32_t i = 0; i < program->executable->constants->len; i++)
        tensor_release(program->constants[i]);
    g_hash_table_unref(program->parameter_numbers);
    g_free((void *)program->constants);
    g_free(program->site_of_device);
    g_free(program->sites);
    dp_executable_free(program->executable);
    dp_runtime_free(program->runtime);
    g_free(program);
}
