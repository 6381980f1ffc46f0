/* The frame stack, and the instructions that call, return and jump. */
#include "runtime/vm/instructions.h"
#include "support/diagnostics.h"
#include "support/fork.h"

#include <string.h>

static size_t frame_end(const CallFrame *frame) {
    return (size_t)frame->base + frame->function->object_count + frame->function->size_count;
}

static void point_at_top_frame(Machine *machine) {
    const CallFrame *frame = top_frame(machine);
    machine->objects = machine->registers + frame->base;
    machine->sizes = machine->objects + frame->function->object_count;
}

/* Returns `stack` with room for `count` elements, perhaps moved; or NULL, leaving it as it was. */
static void *with_room(void *stack, size_t *capacity, size_t count, size_t element_size) {
    if (count < *capacity)
        return stack;
    size_t wanted = count + count / 2 + 64;
    void *grown = g_try_realloc_n(stack, wanted, element_size);
    if (grown)
        *capacity = wanted;
    return grown;
}

static bool make_room(Machine *machine, size_t register_count) {
    if (machine->depth == MAX_CALL_DEPTH || register_count > MAX_LIVE_REGISTERS)
        return false;
    CallFrame *frames =
        with_room(machine->frames, &machine->frame_capacity, machine->depth + 1, sizeof *frames);
    if (!frames)
        return false;
    machine->frames = frames;
    Register *registers = with_room(machine->registers, &machine->register_capacity, register_count,
                                    sizeof *registers);
    if (!registers)
        return false;
    machine->registers = registers;
    return true;
}

bool push_frame(Machine *machine, const ExecutableFunction *function) {
    fork_yield();
    CallFrame frame = {function,
                       .base = machine->depth ? (uint32_t)frame_end(top_frame(machine)) : 0};
    if (!make_room(machine, frame_end(&frame))) {
        DpDiagnostic *error =
            diagnostics_error(machine->diagnostics, "recursion-limit",
                              "the call of @%s is nested too deeply, inside %zu others",
                              function->name, machine->depth);
        diagnostic_set_help(
            error, "check that the recursion ends; only calls in tail position have no limit");
        return false;
    }
    machine->frames[machine->depth++] = frame;
    point_at_top_frame(machine);
    memset(machine->objects, 0, (frame_end(&frame) - frame.base) * sizeof(Register));
    for (uint32_t i = 0; i < function->parameter_count; i++)
        machine->objects[i].object = machine->outgoing->pdata[i];
    g_ptr_array_set_size(machine->outgoing, 0);
    return true;
}

void pop_frame(Machine *machine) {
    for (uint32_t i = 0; i < top_frame(machine)->function->object_count; i++)
        object_release(machine->objects[i].object);
    if (--machine->depth)
        point_at_top_frame(machine);
}

/* Passes `object`, unless the callee has all the arguments that it takes. */
static void pass(Machine *machine, const ExecutableFunction *callee, Object *object) {
    if (machine->outgoing->len < callee->parameter_count)
        g_ptr_array_add(machine->outgoing, object_retain(object));
}

static bool pass_operands(Machine *machine, const ExecutableFunction *callee, uint32_t first) {
    for (uint32_t i = first; i < machine->instruction.count; i++) {
        Object *argument = read_object(machine, i);
        if (!argument)
            return false;
        pass(machine, callee, argument);
    }
    return true;
}

/* Each `prepare_` function fills `outgoing` for the callee at operand `index`, whose arguments
 * follow it, and returns its function or NULL. */
static const ExecutableFunction *prepare_function(Machine *machine, uint32_t index) {
    const ExecutableFunction *callee =
        executable_function(machine->program->executable, operand(machine, index));
    return pass_operands(machine, callee, index + 1) ? callee : NULL;
}

static const ExecutableFunction *prepare_closure(Machine *machine, uint32_t index) {
    Record *closure = read_kind(machine, index, OBJECT_CLOSURE);
    if (!closure)
        return NULL;
    const ExecutableFunction *callee =
        executable_function(machine->program->executable, closure->tag);
    if (!pass_operands(machine, callee, index + 1))
        return NULL;
    for (uint32_t i = 0; i < closure->count; i++)
        pass(machine, callee, closure->fields[i]);
    pass(machine, callee, &closure->object);
    if (machine->outgoing->len == callee->parameter_count)
        return callee;
    refuse_bytecode(machine, "gives @%s too few arguments", callee->name);
    return NULL;
}

static bool call(Machine *machine, const ExecutableFunction *callee) {
    top_frame(machine)->target = operand(machine, 0);
    return callee && push_frame(machine, callee);
}

/* The callee takes the caller's place, so a loop of tail calls runs in constant space. */
static bool tail_call(Machine *machine, const ExecutableFunction *callee) {
    if (!callee)
        return false;
    pop_frame(machine);
    return push_frame(machine, callee);
}

/* call result, function, arguments...: the caller's registers keep their values. */
bool op_call(Machine *machine) {
    return call(machine, prepare_function(machine, 1));
}

/* tail_call function, arguments...: returns whatever the function does. */
bool op_tail_call(Machine *machine) {
    return tail_call(machine, prepare_function(machine, 0));
}

/* apply result, closure, arguments...: calls the closure's function with the arguments, then the
 * captured values, then the closure, for as long as it has parameters. */
bool op_apply(Machine *machine) {
    return call(machine, prepare_closure(machine, 1));
}

/* tail_apply closure, arguments...: returns whatever applying the closure does. */
bool op_tail_apply(Machine *machine) {
    return tail_call(machine, prepare_closure(machine, 0));
}

/* return value: releases the frame's registers, and gives the value to the caller. */
bool op_return(Machine *machine) {
    Object *value = read_object(machine, 0);
    if (!value)
        return false;
    object_retain(value);
    pop_frame(machine);
    object_replace(machine->depth ? &machine->objects[top_frame(machine)->target].object
                                  : &machine->result,
                   value);
    return true;
}

/* jump offset: goes on from there. */
bool op_jump(Machine *machine) {
    top_frame(machine)->next = operand(machine, 0);
    return true;
}

/* jump_unless condition, offset: jumps if the condition is 0. */
bool op_jump_unless(Machine *machine) {
    if (!read_size(machine, 0))
        top_frame(machine)->next = operand(machine, 1);
    return true;
}
