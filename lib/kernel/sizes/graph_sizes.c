/* sizes.h follows sizes through calls and loops, but only from node to node. Each node's extent
 * bounds the dimensions of its stage, and the stages inside an operator follow from those. */
#include "kernel/sizes/graph_sizes.h"

#include "kernel/sizes/frequency.h"

static void bind_value(Ranges *ranges, const Stage *stage, const Extent *extent) {
    if (extent->kind != TYPE_TENSOR || (int)extent->count != stage->shape.rank)
        return;
    for (int axis = 0; axis < stage->shape.rank; axis++) {
        const Expr *size = stage->shape.dims[axis];
        Interval known = ranges_of(ranges, NULL, size);
        if (known.low < known.high && (double)extent->dims[axis] <= known.high)
            ranges_bind(ranges, size, interval_point(MAX((double)extent->dims[axis], known.low)));
    }
    if (dtype_is_float(stage->shape.dtype) || stage->data)
        return;
    bool has_elements = extent->elements && extent->dtype == stage->shape.dtype &&
                        ranges_bytes(ranges, &stage->shape) == (double)extent->size.bytes;
    ranges_bind_elements(ranges, stage, has_elements ? extent->elements : NULL);
}

static Ranges *find_ranges(const KernelGraph *graph, const Sizes *nodes, uint32_t unknown_size) {
    Ranges *ranges = ranges_new(&graph->formula, unknown_size);
    for (uint32_t i = 0; i < graph->facts->len; i++) {
        const Fact *fact = &g_array_index(graph->facts, Fact, i);
        if (fact->kind == FACT_VALUE)
            bind_value(ranges, fact->stage, sizes_extent(nodes, fact->node));
        else if (fact->kind == FACT_READ)
            ranges_bind(ranges, fact->size, ranges_of_element(ranges, fact->stage, fact->position));
        else if (fact->kind == FACT_TRIP)
            ranges_bind(
                ranges, fact->size,
                (Interval){0, (double)MAX(sizes_assumed_trips(nodes, graph->function) - 1, 0)});
        else
            ranges_assume(ranges, fact->size);
    }
    return ranges;
}

GraphSizes *graph_sizes_new(const KernelProgram *program, const SizeOptions *options) {
    GraphSizes *sizes = g_new(GraphSizes, 1);
    sizes->unknown_size = options->unknown_size;
    sizes->nodes = sizes_new(program->module, options, NULL);
    sizes->frequencies =
        frequencies_find(program->module, options->trip_count, sizes_trips(sizes->nodes));
    sizes->ranges = g_ptr_array_new_with_free_func((GDestroyNotify)ranges_free);
    for (uint32_t i = 0; i < program->graphs->len; i++)
        g_ptr_array_add(sizes->ranges, find_ranges(kernel_program_graph(program, i), sizes->nodes,
                                                   options->unknown_size));
    return sizes;
}

void graph_sizes_free(GraphSizes *sizes) {
    if (!sizes)
        return;
    g_ptr_array_unref(sizes->ranges);
    g_free(sizes->frequencies);
    sizes_free(sizes->nodes);
    g_free(sizes);
}
