/* A kernel's time is shared among the stages that are fused in it. Each that reduces claims the
 * kernel's whole time. The others, which together make one pass over memory, each claim a part of
 * such a pass. The claims are then scaled to add up to the kernel's time. */
#include "planner/module/costs.h"

#include "planner/module/speed.h"

#include <math.h>

/* The launch of a stored stage. */
typedef struct {
    KernelTime time;
    double frequency;      /* 0 if it is not priced */
    uint32_t plain_stages; /* those that do not reduce */
    double claims;
} PricedLaunch;

typedef struct {
    const LoweredModule *lowered;
    const Device *device;
    CostParameters parameters;
    double download;
    NodeCosts costs;
} Pricer;

static bool is_priced(const Pricer *pricer, DeviceId device) {
    return device_table_get(pricer->lowered->module->devices, device)->kind == pricer->device->kind;
}

/* Of storing a tensor and loading it again. */
static double pass_time(const Pricer *pricer, Ranges *ranges, const Stage *stage) {
    double bytes = ranges_bytes(ranges, &stage->shape);
    Work pass = {.bytes = 2 * bytes,
                 .span = 2 * bytes,
                 .outputs = ranges_count(ranges, &stage->shape),
                 .grains = pricer->parameters.of[COST_THREADS]};
    return kernel_time(&pass, &pricer->parameters).busy;
}

static void share_times(const Pricer *pricer, uint32_t index, const Stage *const *kernels,
                        PricedLaunch *launches) {
    static const double LEAST_CLAIM = 1e-9;
    const KernelGraph *graph = kernel_program_graph(pricer->lowered->program, index);
    Ranges *ranges = graph_sizes_ranges(pricer->lowered->sizes, index);
    g_autofree double *claims = g_new0(double, (size_t)graph->stages->len + 1);
    for (uint32_t i = 0; i < graph->stages->len; i++) {
        const Stage *stage = formula_stage(&graph->formula, i);
        if (kernels[i] && stage->body)
            launches[kernels[i]->number].plain_stages += !graph_stage_info(graph, stage)->reduces;
    }
    for (uint32_t i = 0; i < graph->stages->len; i++) {
        const Stage *stage = formula_stage(&graph->formula, i);
        PricedLaunch *launch = kernels[i] ? &launches[kernels[i]->number] : NULL;
        if (!launch || launch->frequency == 0 || !stage->body)
            continue;
        claims[i] = LEAST_CLAIM + launch->time.busy;
        if (!graph_stage_info(graph, stage)->reduces)
            claims[i] = fmin(LEAST_CLAIM + pass_time(pricer, ranges, stage), claims[i]) /
                        launch->plain_stages;
        launch->claims += claims[i];
    }
    for (uint32_t i = 0; i < graph->stages->len; i++) {
        if (!kernels[i] || claims[i] == 0)
            continue;
        const PricedLaunch *launch = &launches[kernels[i]->number];
        NodeId node = graph_stage_info(graph, formula_stage(&graph->formula, i))->node;
        pricer->costs.times[node] +=
            launch->frequency * kernel_total(launch->time) * claims[i] / launch->claims;
    }
}

static void price_cuts(const Pricer *pricer, uint32_t index, const Stage *const *kernels,
                       const PricedLaunch *launches) {
    const KernelGraph *graph = kernel_program_graph(pricer->lowered->program, index);
    Ranges *ranges = graph_sizes_ranges(pricer->lowered->sizes, index);
    for (uint32_t i = 0; i < graph->facts->len; i++) {
        const Fact *fact = &g_array_index(graph->facts, Fact, i);
        const Stage *stage = fact->kind == FACT_VALUE ? stage_holder(fact->stage) : NULL;
        const Stage *kernel = stage && stage->body ? kernels[stage->number] : NULL;
        if (kernel && kernel != stage && launches[kernel->number].frequency > 0)
            pricer->costs.cuts[fact->node] =
                launches[kernel->number].time.overhead + pass_time(pricer, ranges, stage);
    }
}

/* Any other copy is the plan's own, and is priced with it. */
static void price_downloads(const Pricer *pricer, const KernelGraph *graph) {
    for (uint32_t i = 0; i < graph->steps->len; i++) {
        const Step *step = step_at(graph->steps, i);
        if (step->kind == STEP_COPY && is_priced(pricer, step->operands[2].number) &&
            module_node(graph->module, step->node)->kind == NODE_OPERATOR)
            pricer->costs.times[step->node] +=
                pricer->download *
                graph_sizes_frequency(pricer->lowered->sizes, graph->module, step->node);
    }
}

NodeCosts node_costs_new(const LoweredModule *lowered, const Workload *workload,
                         const DpCosts *costs, const Device *device) {
    size_t count = (size_t)lowered->module->nodes->len + 1;
    Pricer pricer = {lowered,
                     device,
                     costs_parameters(costs, device),
                     costs_link(costs, device, &HOST_DEVICE).latency,
                     {g_new0(double, count), g_new0(double, count)}};
    uint32_t next = 0;
    for (uint32_t index = 0; index < lowered->program->graphs->len; index++) {
        const KernelGraph *graph = kernel_program_graph(lowered->program, index);
        g_autofree PricedLaunch *launches = g_new0(PricedLaunch, (size_t)graph->stages->len + 1);
        for (; next < workload->launches->len && workload_launch(workload, next)->graph == index;
             next++) {
            const CountedLaunch *launch = workload_launch(workload, next);
            if (is_priced(&pricer, launch->device))
                launches[launch->stage->number] =
                    (PricedLaunch){kernel_time(workload_work(workload, launch), &pricer.parameters),
                                   .frequency = launch->frequency};
        }
        g_autofree const Stage **kernels = graph_find_kernels(graph);
        share_times(&pricer, index, kernels, launches);
        price_cuts(&pricer, index, kernels, launches);
        price_downloads(&pricer, graph);
    }
    return pricer.costs;
}

void node_costs_clear(NodeCosts *costs) {
    g_clear_pointer(&costs->times, g_free);
    g_clear_pointer(&costs->cuts, g_free);
}

GArray *module_work_on(const DpModule *module, const Device *device) {
    g_autoptr(LoweredModule) trial = trial_of_module(module, device);
    if (!trial)
        return NULL;
    g_auto(Workload) workload = workload_new(trial->program, trial->sizes);
    GArray *works = g_array_new(FALSE, FALSE, sizeof(Work));
    for (uint32_t i = 0; i < workload.launches->len; i++) {
        const CountedLaunch *launch = workload_launch(&workload, i);
        if (device_table_get(trial->module->devices, launch->device)->kind == device->kind)
            g_array_append_vals(works, workload_work(&workload, launch), 1);
    }
    return works;
}

double dp_costs_module_time(const DpCosts *costs, const DpModule *module, const char *device) {
    Device parsed;
    g_autoptr(LoweredModule) trial =
        device_parse(device, &parsed, NULL) ? trial_of_module(module, &parsed) : NULL;
    if (!trial)
        return NAN;
    g_auto(Workload) workload = workload_new(trial->program, trial->sizes);
    g_auto(NodeCosts) priced = node_costs_new(trial, &workload, costs, &parsed);
    double total = 0;
    for (NodeId id = 0; id < trial->module->nodes->len; id++)
        total += priced.times[id] / graph_sizes_frequency(trial->sizes, trial->module, id);
    return total;
}
