/* An executable as text for people. */
#include "runtime/format/bytecode.h"
#include "runtime/format/executable.h"
#include "support/dtype.h"
#include "support/half.h"
#include "support/ids.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ELEMENTS_SHOWN = 8 };

static void append_heading(GString *out, const char *title, uint32_t count) {
    g_string_append_printf(out, "%s:%s\n", title, count ? "" : " none");
}

static void append_spec(GString *out, const DpTensorSpec *spec) {
    g_string_append_printf(out, "%s%s", spec->name, *spec->name ? ": " : "");
    tensor_type_append(out, spec->dtype, spec->rank, spec->dims);
    g_string_append_printf(out, " on %s", spec->device_name);
}

static void append_specs(GString *out, const char *title, const GArray *specs) {
    append_heading(out, title, specs->len);
    for (uint32_t i = 0; i < specs->len; i++) {
        g_string_append(out, "  ");
        const DpTensorSpec *spec = &g_array_index(specs, DpTensorSpec, i);
        append_spec(out, spec);
        if (spec->label)
            g_string_append_printf(out, ", named %s", spec->label);
        g_string_append_c(out, '\n');
    }
}

static void append_states(GString *out, const DpExecutable *executable) {
    for (uint32_t i = 0; i < executable->states->len; i++) {
        const ExecutableState *state = executable_state(executable, i);
        const DpTensorSpec *parameter = dp_executable_parameter(executable, state->parameter);
        g_string_append_printf(out, "%s  %s = %s, ", i ? "" : "state:\n", parameter->name,
                               dp_executable_result_name(executable, state->result));
        if (state->growing_axis != NO_ID)
            g_string_append_printf(out, "appended to along axis %u%s", state->growing_axis,
                                   state->is_overwritten ? " and " : "");
        if (state->is_overwritten || state->growing_axis == NO_ID)
            g_string_append(out, state->is_overwritten ? "overwritten in place" : "replaced");
        if (state->last_device != parameter->device)
            g_string_append_printf(out, ", on %s in the last plan",
                                   device_table_name(executable->devices, state->last_device));
        g_string_append_c(out, '\n');
    }
}

static void append_element(GString *out, DpDType dtype, const char *element) {
    union {
        float single;
        double real;
        uint64_t bits;
    } value = {.bits = 0};
    memcpy(&value, element, dp_dtype_size(dtype));
    if (dtype_is_half(dtype))
        g_string_append(out, text_of_real(half_to_real(dtype, (uint16_t)value.bits), true).text);
    else if (dtype == DP_FLOAT32)
        g_string_append(out, text_of_real(value.single, true).text);
    else if (dtype == DP_FLOAT64)
        g_string_append(out, text_of_real(value.real, false).text);
    else if (dtype_is_signed(dtype))
        g_string_append_printf(out, "%" PRId64, dtype_read_integer(dtype, element, 0));
    else
        text_append_number(out, value.bits);
}

static void append_constant(GString *out, const ExecutableConstant *constant,
                            const Mappings *mappings) {
    size_t size = g_bytes_get_size(constant->data);
    size_t step = dp_dtype_size(constant->spec.dtype);
    append_spec(out, &constant->spec);
    g_string_append_printf(out, ", %s", text_of_bytes(size).text);
    g_autoptr(GBytes) shown =
        size <= MOST_ELEMENTS_SHOWN * step ? mappings_detach(mappings, constant->data, NULL) : NULL;
    if (shown) {
        const char *data = g_bytes_get_data(shown, NULL);
        g_string_append(out, " = [");
        for (size_t offset = 0; offset < size; offset += step) {
            g_string_append(out, offset ? ", " : "");
            append_element(out, constant->spec.dtype, data + offset);
        }
        g_string_append_c(out, ']');
    }
    if (constant->priority)
        g_string_append_printf(out, ", priority %u", constant->priority);
    g_string_append_c(out, '\n');
}

static void append_kernel(GString *out, const ExecutableKernel *kernel) {
    g_string_append_printf(
        out, "  %s: %u tensor%s, %u size%s%s%s%s\n", kernel->name, kernel->tensor_count,
        text_plural(kernel->tensor_count), kernel->size_count, text_plural(kernel->size_count),
        kernel->host_offset != NO_HOST_CODE ? ", host code" : "",
        kernel->threads_per_item ? ", PTX" : "", kernel->library_call ? ", or a library" : "");
}

static void append_bytes(GString *out, const char *label, uint64_t bytes) {
    if (bytes)
        g_string_append_printf(out, ", %s %s", label, text_of_bytes(bytes).text);
}

static void append_budgets(GString *out, const DpExecutable *executable) {
    for (DeviceId device = 0; device < device_table_count(executable->devices); device++) {
        MemoryPlan plan = executable_memory_plan(executable, device);
        if (!plan.budget || !device_is_complete(device_table_get(executable->devices, device)))
            continue;
        g_string_append_printf(out, "budget of %s: %s",
                               device_table_name(executable->devices, device),
                               text_of_bytes(plan.budget).text);
        append_bytes(out, "peak", plan.peak);
        append_bytes(out, "arguments", plan.arguments);
        append_bytes(out, "room", plan.room);
        g_string_append_c(out, '\n');
    }
}

static void append_plans(GString *out, const DpExecutable *executable) {
    for (uint32_t i = 0; i < executable->plans->len; i++) {
        const ExecutablePlan *plan = executable_plan(executable, i);
        g_string_append_printf(out, "plan %u: @%s%s", i,
                               executable_function(executable, plan->function)->name,
                               plan->is_primary ? ", primary" : "");
        append_bytes(out, "ring", plan->ring_bytes);
        g_string_append_c(out, '\n');
    }
}

static void append_operand(GString *out, const DpExecutable *executable, char letter,
                           uint32_t operand) {
    switch (letter) {
    case 'O':
    case 'o': g_string_append_printf(out, "r%u", operand); break;
    case 'S':
    case 's':
        if (operand & SIZE_LITERAL)
            g_string_append_printf(
                out, "%" PRId64,
                g_array_index(executable->literals, int64_t, operand & ~SIZE_LITERAL));
        else
            g_string_append_printf(out, "s%u", operand);
        break;
    case 'c': g_string_append_printf(out, "c%u", operand); break;
    case 'd': g_string_append(out, device_table_name(executable->devices, operand)); break;
    case 'f':
        g_string_append_printf(out, "@%s", executable_function(executable, operand)->name);
        break;
    case 'k': g_string_append(out, executable_kernel(executable, operand)->name); break;
    case 'm': text_append_json(out, executable->messages->pdata[operand]); break;
    case 't': g_string_append(out, dp_dtype_name((DpDType)operand)); break;
    default: text_append_number(out, operand); break;
    }
}

/* What to write before an operand whose meaning its form does not show. */
static const char *operand_label(Opcode opcode, uint32_t index) {
    static const char *const LABELS[OPCODE_COUNT][4] = {
        [OP_ALLOC_STORAGE] = {[2] = "bytes="},
        [OP_ALLOC_TENSOR] = {[2] = "offset="},
        [OP_COPY] = {[COPY_SOURCE] = "from=", [COPY_TARGET] = "to="},
        [OP_LAUNCH] = {[LAUNCH_ITEMS] = "items="},
        [OP_UNDO] = {[LAUNCH_ITEMS] = "items="},
        [OP_DIM] = {[2] = "axis="},
        [OP_RECORD] = {[1] = "tag="},
        [OP_RESIZE] = {[3] = "reserve="},
    };
    return index < G_N_ELEMENTS(*LABELS) && LABELS[opcode][index] ? LABELS[opcode][index] : "";
}

static void append_operands(GString *out, const DpExecutable *executable, Instruction instruction,
                            uint32_t begin, uint32_t end) {
    for (uint32_t i = begin; i < end; i++) {
        g_string_append(out, i > begin ? ", " : "");
        g_string_append(out, operand_label(instruction.opcode, i));
        append_operand(out, executable,
                       opcode_operand_letter(instruction.opcode, instruction.operands, i),
                       instruction.operands[i]);
    }
}

/* As in "r2 = reshape r1, shape=(2, s0)": the operands that repeat are a list in brackets. */
static void append_instruction(GString *out, const DpExecutable *executable,
                               Instruction instruction) {
    Opcode opcode = instruction.opcode;
    uint32_t fixed = opcode_fixed_operand_count(opcode);
    uint32_t written = g_ascii_isupper(opcode_operand_letter(opcode, instruction.operands, 0));
    append_operands(out, executable, instruction, 0, written);
    g_string_append_printf(out, "%s%s ", written ? " = " : "", opcode_name(opcode));
    append_operands(out, executable, instruction, written,
                    opcode_launches(opcode) ? LAUNCH_TENSOR_COUNT : fixed);
    if (opcode_operand_letter(opcode, instruction.operands, fixed)) {
        bool shape = opcode == OP_ALLOC_TENSOR || opcode == OP_RESHAPE || opcode == OP_RESIZE;
        g_string_append_printf(out, "%s%s(", fixed > written ? ", " : "", shape ? "shape=" : "");
        append_operands(out, executable, instruction, fixed, instruction.count);
        g_string_append_c(out, ')');
    }
    g_string_append_c(out, '\n');
}

static void append_function(GString *out, const DpExecutable *executable,
                            const ExecutableFunction *function) {
    g_string_append_printf(out, "\nfunction @%s(", function->name);
    for (uint32_t i = 0; i < function->parameter_count; i++)
        g_string_append_printf(out, "%sr%u", i ? ", " : "", i);
    g_string_append(out, "):\n");
    for (uint32_t offset = 0; offset < function->code->len;) {
        g_string_append_printf(out, "%6u  ", offset);
        append_instruction(out, executable, instruction_next(ids_data(function->code), &offset));
    }
}

char *dp_executable_to_text(const DpExecutable *executable) {
    GString *out = g_string_new(NULL);
    append_specs(out, "parameters", executable->parameters);
    append_specs(out, "results", executable->results);
    append_states(out, executable);
    append_budgets(out, executable);
    append_plans(out, executable);
    append_heading(out, "constants", executable->constants->len);
    for (uint32_t i = 0; i < executable->constants->len; i++) {
        g_string_append_printf(out, "  c%u ", i);
        append_constant(out, executable_constant(executable, i), executable->mappings);
    }
    append_heading(out, "kernels", executable->kernels->len);
    for (uint32_t i = 0; i < executable->kernels->len; i++)
        append_kernel(out, executable_kernel(executable, i));
    for (uint32_t i = 0; i < executable->regions->len; i++) {
        const ExecutableRegion *region = executable_region(executable, i);
        g_string_append_printf(out, "region %u: %s for %s\n", i,
                               text_of_bytes(g_bytes_get_size(region->code)).text,
                               device_table_name(executable->devices, region->device));
    }
    if (executable->host_code)
        g_string_append_printf(out, "host code: %s for %s (%s)\n",
                               text_of_bytes(g_bytes_get_size(executable->host_code)).text,
                               executable->cpu_target, executable->cpu_features);
    if (executable->ptx)
        g_string_append_printf(out, "PTX: %s\n", text_of_bytes(strlen(executable->ptx)).text);
    for (uint32_t i = 0; i < executable->functions->len; i++)
        append_function(out, executable, executable_function(executable, i));
    return g_string_free(out, FALSE);
}
