#include "kernel/match/library_call.h"

#include "ir/formula/algebra.h"
#include "ir/ops/convolution.h"
#include "kernel/affine.h"
#include "kernel/element.h"
#include "kernel/match/epilogue.h"

#include <string.h>

/* Stands for a size that only a run knows, so that its call counts as large. */
enum { PRESUMED_SIZE = 1 << 20 };

typedef struct {
    const KernelGraph *graph;
    bool tf32;
    ExprPool *pool;
    LibraryCallTemplate found;
    const Expr *sizes[CALL_WORDS]; /* by word, where it is not a constant */
    const Stage *stages[ROLE_COUNT];
    int variables[CALL_MOST_RANK]; /* by axis: its loop variable */
    int output_rank;
    int bias_axis;
} Match;

static void set_word(Match *match, int64_t *word, const Expr *size) {
    *word = expr_is_constant(size) ? expr_value(size) : PRESUMED_SIZE;
    match->sizes[word - match->found.words] = expr_is_constant(size) ? NULL : size;
}

static bool is_known(const Match *match, const int64_t *word) {
    return !match->sizes[word - match->found.words];
}

static void add_axis(Match *match, int variable, const Expr *extent) {
    LibraryCall *call = &match->found.fixed;
    match->variables[call->rank] = variable;
    set_word(match, &call->extents[call->rank++], extent);
}

/* A library needs a widened weight in memory. That pays only for a convolution, whose weight is
 * small beside its work. */
static bool set_stage(Match *match, OperandRole role, const Stage *stage) {
    match->stages[role] = stage;
    match->found.fixed.tensors[role].is_constant = graph_is_constant(match->graph, stage);
    return stage->shape.dtype == match->found.fixed.dtype &&
           (match->found.fixed.kind == CALL_CONVOLUTION ||
            !graph_stage_info(match->graph, stage)->widens);
}

/* Fails unless the load's offset is linear in the call's axes, and never runs backwards. */
static bool set_load(Match *match, OperandRole role, const Expr *load) {
    const Stage *stage = loaded_stage(&match->graph->formula, load);
    if (!stage)
        return false;
    LibraryOperand *tensor = &match->found.fixed.tensors[role];
    const Expr *offset = load_offset(stage->formula, load);
    for (int axis = 0; axis < match->found.fixed.rank; axis++) {
        const Expr *stride = affine_stride(offset, expr_index(match->pool, match->variables[axis]));
        if (!stride || !stride->is_size || (expr_is_constant(stride) && expr_value(stride) < 0))
            return false;
        set_word(match, &tensor->strides[axis], stride);
    }
    offset = affine_origin(offset);
    if (offset->is_size)
        set_word(match, &tensor->offset, offset);
    return offset->is_size && set_stage(match, role, stage);
}

/* Whether a factor of a matmul is a matrix with rows or columns that are dense. */
static bool is_matrix(const Match *match, OperandRole role, OperandRole other) {
    const LibraryCall *call = &match->found.fixed;
    const int64_t *strides = call->tensors[role].strides;
    bool dense = strides[match->output_rank] == 1;
    bool is_vector = true;
    for (int axis = 0; axis < match->output_rank; axis++) {
        bool is_own = strides[axis] && !call->tensors[other].strides[axis];
        dense |= is_own && strides[axis] == 1;
        is_vector &= !is_own;
    }
    return strides[match->output_rank] && (dense || is_vector);
}

static bool match_matmul(Match *match, const Shape *shape, const Expr *reduction) {
    LibraryCall *call = &match->found.fixed;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (expr_is(shape->dims[axis], 1))
            continue;
        if (call->rank == CALL_MOST_RANK - 1)
            return false;
        add_axis(match, axis, shape->dims[axis]);
    }
    match->output_rank = (int)call->rank;
    int last = match->bias_axis = match->output_rank - 1;
    const Expr *term = reduction->operands[2];
    if (last < 0 || term->kind != EXPR_MULTIPLY || !reduction->operands[1]->is_size)
        return false;
    add_axis(match, (int)reduction->operands[0]->value, reduction->operands[1]);
    return set_load(match, ROLE_LEFT, term->operands[0]) &&
           set_load(match, ROLE_RIGHT, term->operands[1]) &&
           !(call->tensors[ROLE_LEFT].strides[last] && call->tensors[ROLE_RIGHT].strides[last]) &&
           is_matrix(match, ROLE_LEFT, ROLE_RIGHT) && is_matrix(match, ROLE_RIGHT, ROLE_LEFT);
}

static bool set_whole(Match *match, OperandRole role, const Stage *stage, Layout layout) {
    for (int axis = 0; axis < layout.rank; axis++)
        set_word(match, &match->found.fixed.tensors[role].strides[axis],
                 shape_product(match->pool, &stage->shape, layout.axis[axis] + 1, layout.rank));
    return set_stage(match, role, stage);
}

static bool loads_from(const Expr *expr, const Stage *stage) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    for (uint32_t i = 0; i < parts->len; i++)
        if (loaded_stage(stage->formula, parts->pdata[i]) == stage)
            return true;
    return false;
}

/* The reduction is the convolution's own for as long as neither operand has joined it. */
static bool match_convolution(Match *match, const ConvolutionInfo *convolution_info,
                              const Expr *reduction) {
    LibraryCall *call = &match->found.fixed;
    const Image *image = &convolution_info->image;
    call->kind = CALL_CONVOLUTION;
    call->groups = convolution_info->groups;
    match->output_rank = image->layout.rank;
    match->bias_axis = IMAGE_CHANNEL;
    for (int role = 0; role < image->layout.rank; role++)
        add_axis(match, image->out_layout.axis[role], image->dims[role]);
    set_word(match, &call->depth,
             dim_of(convolution_info->weight, convolution_info->weight_layout, INPUTS));
    for (int dim = 0; dim < image->spatial_rank; dim++) {
        const Window *from = &image->windows[dim];
        ConvolutionWindow *window = &call->windows[dim];
        *window = (ConvolutionWindow){.stride = from->stride, .dilation = from->dilation};
        set_word(match, &window->extent, from->extent);
        set_word(match, &window->kernel_size, from->kernel_size);
        set_word(match, &window->before, from->before);
        set_word(match, &window->after, from->after);
    }
    return loads_from(reduction, image->input) && loads_from(reduction, convolution_info->weight) &&
           set_whole(match, ROLE_LEFT, image->input, image->layout) &&
           set_whole(match, ROLE_RIGHT, convolution_info->weight, convolution_info->weight_layout);
}

/* A bias runs along one axis. A residual is laid out as the output is, as far as is known. */
static bool has_strides_of(const Match *match, OperandRole role) {
    const LibraryCall *call = &match->found.fixed;
    bool has = true;
    for (int axis = 0; axis < match->output_rank; axis++) {
        const int64_t *stride = &call->tensors[role].strides[axis];
        const int64_t *output = &call->tensors[ROLE_OUTPUT].strides[axis];
        if (call->extents[axis] == 1)
            continue;
        if (role == ROLE_BIAS)
            has &= *stride == (axis == match->bias_axis);
        else
            has &= is_known(match, stride) && is_known(match, output) ? *stride == *output
                                                                      : *stride != 0;
    }
    return has;
}

static bool match_addend(Match *match, const Expr *load) {
    for (OperandRole role = ROLE_BIAS; role <= ROLE_RESIDUAL; role++) {
        Match attempt = *match;
        if (!match->stages[role] && set_load(&attempt, role, load) &&
            has_strides_of(&attempt, role)) {
            *match = attempt;
            return true;
        }
    }
    return false;
}

/* Whether a convolution is one matmul of its pixels by its weights, which cuBLASLt can run. */
static bool is_pointwise(const LibraryCall *call) {
    bool is = call->groups == 1 && call->tensors[ROLE_LEFT].strides[IMAGE_CHANNEL] == 1 &&
              call->tensors[ROLE_OUTPUT].strides[IMAGE_CHANNEL] == 1;
    for (int dim = 0; dim < convolution_spatial_rank(call); dim++) {
        const ConvolutionWindow *window = &call->windows[dim];
        is &= window->kernel_size == 1 && window->stride == 1 && !window->before && !window->after;
    }
    return is;
}

/* Whether a convolution is depthwise, with the channels last in the image, the weight and the
 * result. A GPU takes that by strips, which can have any epilogue. */
static bool slides_along_channels(const LibraryCall *call) {
    return call->kind == CALL_CONVOLUTION && call->groups > 1 && call->depth == 1 &&
           call->extents[IMAGE_CHANNEL] == call->groups &&
           call->tensors[ROLE_LEFT].strides[IMAGE_CHANNEL] == 1 &&
           call->tensors[ROLE_RIGHT].strides[OUTPUTS] == 1 &&
           call->tensors[ROLE_OUTPUT].strides[IMAGE_CHANNEL] == 1;
}

/* Whether it is a small layer on a pooled image, which takes as long as its launch at any batch. */
static bool is_small_and_pooled(const LibraryCall *call) {
    enum { MOST_SMALL_WEIGHTS = 1 << 17 };
    bool is = call->kind == CALL_CONVOLUTION && is_pointwise(call) &&
              call->depth <= MOST_SMALL_WEIGHTS / MAX(call->extents[IMAGE_CHANNEL], 1);
    for (int dim = 0; is && dim < convolution_spatial_rank(call); dim++)
        is = call->windows[dim].extent == 1;
    return is;
}

/* cuBLASLt's GELU is the approximation by tanh. cuDNN's ready kernels fuse nothing without a bias,
 * and their ReLU turns NaN into 0, which only a user who has given up exactness gets. In 16 bits,
 * a pointwise convolution does without them, since a second pass would take as long as it does. */
static bool suits_cuda(const Match *match) {
    const LibraryCall *call = &match->found.fixed;
    if (call->activation == ACTIVATION_GELU || slides_along_channels(call) ||
        is_small_and_pooled(call))
        return false;
    if (call->kind == CALL_MATMUL || (call->dtype != DP_FLOAT32 && is_pointwise(call)))
        return true;
    return match->stages[ROLE_BIAS] ? !call->activation || match->tf32
                                    : !call->activation && !match->stages[ROLE_RESIDUAL];
}

/* oneDNN has only slow, general loops for groups that fill no vector, and for a depthwise window
 * that has one dimension or its channels first. The generated kernel has full lanes there. */
static bool suits_host(const Match *match) {
    enum { WIDEST_SHUFFLED_GROUP = 4 };
    const LibraryCall *call = &match->found.fixed;
    if (call->kind == CALL_MATMUL || call->groups == 1)
        return true;
    if (call->tensors[ROLE_LEFT].strides[IMAGE_CHANNEL] != 1)
        return call->depth != 1;
    if (call->tensors[ROLE_RIGHT].strides[OUTPUTS] != 1 ||
        call->tensors[ROLE_OUTPUT].strides[IMAGE_CHANNEL] != 1 ||
        call->extents[IMAGE_CHANNEL] != call->groups * call->depth)
        return true;
    return call->depth == 1 ? convolution_spatial_rank(call) > 1
                            : WIDEST_SHUFFLED_GROUP % call->depth;
}

static bool is_on_host(const KernelGraph *graph, const Stage *stage) {
    return graph_device(graph, stage)->kind == DEVICE_CPU;
}

static bool match_kernel(Match *match, LibraryCandidate candidate) {
    const KernelGraph *graph = candidate.graph;
    const Stage *stage = candidate.stage;
    const ConvolutionInfo *convolution_info = candidate.anchor->convolution_info;
    Epilogue epilogue;
    if (stage->kind != STAGE_MAP || !library_call_takes(stage->shape.dtype) ||
        !epilogue_of(&graph->formula, candidate.body, &epilogue))
        return false;
    memset(match, 0, sizeof *match);
    match->graph = graph;
    match->tf32 = candidate.tf32;
    match->pool = graph->formula.pool;
    LibraryCall *call = &match->found.fixed;
    call->dtype = stage->shape.dtype;
    call->activation = epilogue.activation;
    Position axes = formula_axes(&graph->formula);
    bool matched =
        (convolution_info ? match_convolution(match, convolution_info, epilogue.reduction)
                          : match_matmul(match, &stage->shape, epilogue.reduction)) &&
        set_load(match, ROLE_OUTPUT, stage_load(stage, &axes));
    for (int i = 0; matched && i < epilogue.addend_count; i++)
        matched = match_addend(match, epilogue.addends[i]);
    bool on_host = is_on_host(graph, stage);
    return matched && (on_host ? suits_host(match) : suits_cuda(match)) &&
           library_call_work(call) >= (on_host ? LEAST_HOST_WORK : LEAST_CUDA_WORK);
}

bool library_call_fits(LibraryCandidate candidate) {
    Match match;
    return match_kernel(&match, candidate);
}

static bool is_same_word(const Match *match, const int64_t *a, const int64_t *b) {
    return *a == *b && match->sizes[a - match->found.words] == match->sizes[b - match->found.words];
}

/* Whether each element of the residual is read only for the output's element at the same offset. */
static bool is_added_in_place(const Match *match) {
    const Stage *residual = match->stages[ROLE_RESIDUAL];
    const LibraryCall *call = &match->found.fixed;
    const LibraryOperand *from = &call->tensors[ROLE_RESIDUAL];
    const LibraryOperand *to = &call->tensors[ROLE_OUTPUT];
    bool in_place = is_same_word(match, &from->offset, &to->offset) &&
                    shape_count(match->pool, &residual->shape) ==
                        shape_count(match->pool, &match->stages[ROLE_OUTPUT]->shape);
    for (int axis = 0; axis < match->output_rank; axis++)
        in_place &= call->extents[axis] == 1 ||
                    is_same_word(match, &from->strides[axis], &to->strides[axis]);
    for (OperandRole role = ROLE_LEFT; role < ROLE_RESIDUAL; role++)
        in_place &=
            !match->stages[role] || stage_holder(match->stages[role]) != stage_holder(residual);
    return in_place;
}

/* oneDNN adds to what its output holds, so a residual elsewhere costs a copy. Winograd's method
 * needs none, and may have to start again: so convolutions with a kernel size over 1 are left out.
 */
static const Stage *find_donor(const Match *match) {
    const LibraryCall *call = &match->found.fixed;
    for (int dim = 0; call->kind == CALL_CONVOLUTION && dim < convolution_spatial_rank(call); dim++)
        if (call->windows[dim].kernel_size != 1)
            return NULL;
    const Stage *residual = match->stages[ROLE_RESIDUAL];
    return residual && residual->kind == STAGE_MAP && is_added_in_place(match) ? residual : NULL;
}

/* So that calls on different slices of a tensor are equal, and can share a kernel. */
static void pass_as_argument(Match *match, int64_t *word) {
    if (!*word || !is_known(match, word))
        return;
    match->sizes[word - match->found.words] = expr_size(match->pool, *word);
    *word = PRESUMED_SIZE;
}

static const Expr *word_size(const Match *match, const int64_t *word) {
    return is_known(match, word) ? expr_size(match->pool, *word)
                                 : match->sizes[word - match->found.words];
}

static void empty_when(Match *match, const Expr *condition) {
    int64_t *word = &match->found.fixed.extents[0];
    const Expr *extent = word_size(match, word);
    set_word(match, word, expr_select(condition, int_like(extent, 0), extent));
}

/* When a matmul is one row by a weight whose columns lie in one piece. A GPU reads that sooner by
 * dot products (kernel/dots.h). prologue.h says when that is not tried. */
static const Expr *is_one_row_of_dots(const Match *match) {
    const LibraryCall *call = &match->found.fixed;
    int last = match->output_rank - 1;
    const LibraryOperand *weight =
        &call->tensors[call->tensors[ROLE_RIGHT].strides[last] ? ROLE_RIGHT : ROLE_LEFT];
    const Expr *holds =
        expr_integer(match->pool, DP_BOOL,
                     call->kind == CALL_MATMUL && weight->strides[match->output_rank] == 1);
    for (int axis = 0; axis < last; axis++)
        holds = bit_and(holds, at_most_int(word_size(match, &call->extents[axis]), 1));
    return expr_is_constant(holds) || match->graph->decodes ? holds : int_like(holds, 0);
}

const Stage *library_call_attach(LibraryCandidate candidate, KernelTable *table,
                                 KernelCall *launch) {
    Match match;
    if (!match_kernel(&match, candidate) ||
        1 + launch->tensors->len + ROLE_COUNT + launch->sizes->len + CALL_WORDS >
            MAX_KERNEL_ARGUMENTS)
        return NULL;
    bool on_host = is_on_host(candidate.graph, candidate.stage);
    const Expr *declines = on_host ? NULL : is_one_row_of_dots(&match);
    if (declines && candidate.declines)
        declines = bit_or(declines, candidate.declines);
    if (declines && expr_is(declines, 1))
        return NULL;
    LibraryCall *call = &match.found.fixed;
    const Stage *donor = on_host ? find_donor(&match) : NULL;
    call->allows_tf32 = candidate.tf32 && !on_host;
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        if (match.stages[role])
            call->tensors[role].argument = 1 + kernel_call_add_tensor(launch, match.stages[role]);
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        pass_as_argument(&match, &call->tensors[role].offset);
    if (declines && !expr_is(declines, 0))
        empty_when(&match, declines);
    for (int word = 0; word < CALL_WORDS; word++)
        if (match.sizes[word])
            match.found.sources[word] = (uint8_t)(1 + launch->tensors->len +
                                                  kernel_call_add_size(launch, match.sizes[word]));
    launch->kernel.library_call = kernel_table_add_library_call(table, &match.found);
    launch->kernel.may_overwrite = donor != NULL;
    return donor;
}
