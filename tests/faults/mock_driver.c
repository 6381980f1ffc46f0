/* A CUDA driver whose card is the host, and whose streams do their work at once. The linker sends
 * the runtime's calls of driver_start() here. Calls that only give something back never fail.
 *
 * It takes it that other threads wait for the primary context and capture graphs of their own at
 * all times, so it refuses whatever would be wrong beside them. */
#include "faults/mock_driver.h"

#include "faults/saboteur.h"
#include "runtime/cpu/host_code.h"
#include "runtime/cpu/memory.h"
#include "runtime/cuda/fetch.h"

#include <criterion/criterion.h>
#include <unistd.h>

enum { SABOTAGED = 1000 /* plus the number of the victim */ };

static CudaResult latest_failure(void) {
    return SABOTAGED + saboteur.victims->len - 1;
}

/* As cr_assert(), which is too slow for every call because it also reports success. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail("the driver was misused: %s", #condition);                              \
    } while (0)

/* Starts each function that may fail. */
#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        if (saboteur_strikes(__func__))                                                            \
            return latest_failure();                                                               \
    } while (0)

/* The same for one that needs a current context. */
#define MAY_FAIL_IN_CONTEXT()                                                                      \
    REQUIRE(mock.depth > 0);                                                                       \
    MAY_FAIL()

/* Starts one that CUDA counts as unsafe during another thread's capture. */
#define REQUIRE_RELAXED() REQUIRE(mock.capture_mode == DRIVER_CAPTURE_RELAXED)

/* A library's has no kernel. The arguments follow the count of items. */
typedef struct {
    const ExecutableKernel *kernel;
    uint64_t parameters[1 + MAX_KERNEL_ARGUMENTS];
} Node;

struct CUstream_st {
    CudaContext context;
    CudaGraph capture;
};
struct CUgraph_st {
    CudaContext context; /* of its nodes */
    GArray *nodes;
    CudaNode latest; /* 1 + its index */
    bool lacks_edge; /* that node follows none yet */
};
struct CUgraphExec_st {
    CudaContext context;
    GArray *nodes;
};

static struct {
    HostCode *code;
    pid_t process;
    CudaContext contexts[2]; /* a stack */
    int depth;
    unsigned capture_mode;
    float milliseconds;  /* that the latest graph took */
    GHashTable *handles; /* all that is alive, to its size */
} mock;

MockCard mock_card;

#define PRIMARY_CONTEXT ((CudaContext) & mock)
#define TWIN_CONTEXT ((CudaContext) & mock_card)

static CudaContext current_context(void) {
    REQUIRE(mock.depth > 0);
    return mock.contexts[mock.depth - 1];
}

static void *create(size_t size) {
    void *handle = host_memory_allocate(size, "cpu", NULL);
    g_hash_table_insert(mock.handles, handle, GSIZE_TO_POINTER(size));
    saboteur.held++;
    return handle;
}

static CudaResult destroy(void *handle) {
    REQUIRE(getpid() == mock.process);
    size_t size = GPOINTER_TO_SIZE(g_hash_table_lookup(mock.handles, handle));
    REQUIRE(g_hash_table_remove(mock.handles, handle));
    host_memory_free(handle, size);
    saboteur.held--;
    return DRIVER_SUCCESS;
}

static CudaResult use(const void *handle) {
    REQUIRE(g_hash_table_contains(mock.handles, handle));
    return DRIVER_SUCCESS;
}

static CudaResult error_name(G_GNUC_UNUSED CudaResult result, const char **name) {
    *name = "SABOTAGED";
    return DRIVER_SUCCESS;
}

static CudaResult error_text(CudaResult result, const char **text) {
    *text = saboteur.victims->pdata[result - SABOTAGED];
    return DRIVER_SUCCESS;
}

static CudaResult card_count(int *count) {
    MAY_FAIL();
    *count = 1 + mock_card.has_twin;
    return DRIVER_SUCCESS;
}

static CudaResult card_get(int *card, int number) {
    MAY_FAIL();
    *card = number;
    return DRIVER_SUCCESS;
}

static CudaResult card_attribute(int *value, unsigned attribute, G_GNUC_UNUSED int card) {
    MAY_FAIL();
    *value = attribute == DRIVER_CAPABILITY_MAJOR ? 9 : attribute == DRIVER_UNIFIED_ADDRESSING;
    return DRIVER_SUCCESS;
}

static CudaResult driver_version(int *version) {
    MAY_FAIL();
    *version = 12000;
    return DRIVER_SUCCESS;
}

static CudaResult context_retain(CudaContext *context, int card) {
    MAY_FAIL();
    *context = card ? TWIN_CONTEXT : PRIMARY_CONTEXT;
    saboteur.held++;
    return DRIVER_SUCCESS;
}

static CudaResult context_release(G_GNUC_UNUSED int card) {
    REQUIRE(mock.depth == 0 && getpid() == mock.process);
    saboteur.held--;
    return DRIVER_SUCCESS;
}

static CudaResult context_push(CudaContext context) {
    REQUIRE(getpid() == mock.process && mock.depth < (int)G_N_ELEMENTS(mock.contexts));
    if (context != PRIMARY_CONTEXT && context != TWIN_CONTEXT)
        use(context);
    if (saboteur_strikes(__func__)) {
        saboteur.lost_context = true;
        return latest_failure();
    }
    mock.contexts[mock.depth++] = context;
    return DRIVER_SUCCESS;
}

static CudaResult card_reaches(int *reaches, int card, int peer) {
    REQUIRE(card != peer);
    *reaches = mock_card.reaches_twin;
    return DRIVER_SUCCESS;
}

static CudaResult context_reach(CudaContext peer, G_GNUC_UNUSED unsigned flags) {
    REQUIRE(mock_card.reaches_twin && mock.depth > 0 && mock.contexts[mock.depth - 1] != peer);
    mock_card.peer_accesses++;
    return DRIVER_SUCCESS;
}

static CudaResult context_pop(G_GNUC_UNUSED CudaContext *context) {
    REQUIRE(mock.depth-- > 0);
    REQUIRE(mock.depth > 0 || mock.capture_mode == 0);
    return DRIVER_SUCCESS;
}

static CudaResult swap_capture_mode(unsigned *mode) {
    unsigned before = mock.capture_mode;
    mock.capture_mode = *mode;
    *mode = before;
    return DRIVER_SUCCESS;
}

static CudaResult card_resource(G_GNUC_UNUSED int card, G_GNUC_UNUSED CudaResourcePointer resource,
                                G_GNUC_UNUSED unsigned kind) {
    MAY_FAIL();
    return DRIVER_SUCCESS;
}

static CudaResult resource_set_create(G_GNUC_UNUSED CudaResourceSet *set,
                                      G_GNUC_UNUSED CudaResourcePointer resources,
                                      G_GNUC_UNUSED unsigned count) {
    MAY_FAIL();
    return DRIVER_SUCCESS;
}

static CudaResult green_create(CudaGreenContext *green, G_GNUC_UNUSED CudaResourceSet set,
                               G_GNUC_UNUSED int card, G_GNUC_UNUSED unsigned flags) {
    REQUIRE(!mock_card.lacks_green_contexts);
    MAY_FAIL();
    *green = create(1);
    return DRIVER_SUCCESS;
}

static CudaResult green_destroy(CudaGreenContext green) {
    return destroy(green);
}

static CudaResult green_as_context(CudaContext *context, CudaGreenContext green) {
    MAY_FAIL();
    *context = (CudaContext)green;
    return use(green);
}

static CudaResult stream_create(CudaStream *stream, G_GNUC_UNUSED unsigned flags) {
    MAY_FAIL_IN_CONTEXT();
    *stream = create(sizeof **stream);
    **stream = (struct CUstream_st){current_context(), NULL};
    return DRIVER_SUCCESS;
}

static CudaResult stream_destroy(CudaStream stream) {
    REQUIRE(!stream->capture);
    return destroy(stream);
}

static CudaResult stream_wait(CudaStream stream) {
    REQUIRE_RELAXED();
    MAY_FAIL();
    return use(stream);
}

static CudaResult stream_follow(CudaStream stream, CudaEvent event, G_GNUC_UNUSED unsigned flags) {
    MAY_FAIL_IN_CONTEXT();
    return use(stream) | use(event);
}

static CudaResult stream_context(CudaStream stream, CudaContext *context) {
    MAY_FAIL_IN_CONTEXT();
    *context = stream->context;
    return use(stream);
}

static CudaResult stream_capturing(CudaStream stream, unsigned *status) {
    MAY_FAIL_IN_CONTEXT();
    *status = stream->capture != NULL;
    return use(stream);
}

static CudaResult event_create(CudaEvent *event, G_GNUC_UNUSED unsigned flags) {
    MAY_FAIL_IN_CONTEXT();
    *event = create(1);
    return DRIVER_SUCCESS;
}

static CudaResult event_destroy(CudaEvent event) {
    return destroy(event);
}

static CudaResult event_record(CudaEvent event, CudaStream stream) {
    MAY_FAIL_IN_CONTEXT();
    return use(event) | use(stream);
}

static CudaResult event_wait(CudaEvent event) {
    REQUIRE_RELAXED();
    MAY_FAIL_IN_CONTEXT();
    return use(event);
}

static CudaResult event_elapsed(float *milliseconds, CudaEvent from, CudaEvent to) {
    MAY_FAIL_IN_CONTEXT();
    *milliseconds = mock.milliseconds;
    return use(from) | use(to);
}

static size_t in_pages(size_t size) {
    const size_t page = 2 << 20;
    return size > page / 2 ? (size + page - 1) / page * page : size;
}

static CudaResult memory_allocate(CudaAddress *address, size_t size) {
    REQUIRE_RELAXED();
    if (saboteur_strikes("out of memory"))
        return DRIVER_OUT_OF_MEMORY;
    *address = address_of(create(size));
    mock_card.bytes += in_pages(size);
    mock_card.most_bytes = MAX(mock_card.most_bytes, mock_card.bytes);
    return DRIVER_SUCCESS;
}

static CudaResult memory_info(size_t *free_bytes, size_t *total_bytes) {
    MAY_FAIL_IN_CONTEXT();
    *total_bytes = mock_card.total_bytes;
    *free_bytes = mock_card.total_bytes - mock_card.bytes;
    return DRIVER_SUCCESS;
}

static CudaResult memory_free(CudaAddress address) {
    REQUIRE(mock.capture_mode == DRIVER_CAPTURE_RELAXED || saboteur.lost_context);
    mock_card.bytes -=
        in_pages(GPOINTER_TO_SIZE(g_hash_table_lookup(mock.handles, address_pointer(address))));
    return destroy(address_pointer(address));
}

static CudaResult pinned_allocate(void **memory, size_t size, G_GNUC_UNUSED unsigned flags) {
    REQUIRE_RELAXED();
    MAY_FAIL_IN_CONTEXT();
    *memory = create(size);
    return DRIVER_SUCCESS;
}

static CudaResult pinned_free(void *memory) {
    REQUIRE_RELAXED();
    return destroy(memory);
}

static gboolean overlaps_pinned(gpointer start, gpointer size, gpointer range) {
    const Address *ends = range;
    return address_of(start) < ends[1] && ends[0] < address_of(start) + GPOINTER_TO_SIZE(size);
}

static CudaResult pin(void *memory, size_t size, G_GNUC_UNUSED unsigned flags) {
    Address range[] = {address_of(memory), address_of(memory) + size};
    REQUIRE(size && (range[0] | range[1]) % (size_t)getpagesize() == 0);
    REQUIRE(!g_hash_table_find(mock.handles, overlaps_pinned, range));
    REQUIRE_RELAXED();
    MAY_FAIL_IN_CONTEXT();
    g_hash_table_insert(mock.handles, memory, GSIZE_TO_POINTER(size));
    saboteur.held++;
    return DRIVER_SUCCESS;
}

static CudaResult unpin(void *memory) {
    REQUIRE_RELAXED();
    REQUIRE(g_hash_table_remove(mock.handles, memory));
    saboteur.held--;
    return DRIVER_SUCCESS;
}

static CudaResult copy(CudaAddress to, CudaAddress from, size_t size, CudaStream stream) {
    MAY_FAIL_IN_CONTEXT();
    memcpy(address_pointer(to), address_pointer(from), size);
    return use(stream);
}

static CudaResult module_load(CudaModule *module, G_GNUC_UNUSED const void *ptx,
                              G_GNUC_UNUSED unsigned count, G_GNUC_UNUSED unsigned *options,
                              G_GNUC_UNUSED void **values) {
    MAY_FAIL_IN_CONTEXT();
    *module = create(1);
    return DRIVER_SUCCESS;
}

static CudaResult module_unload(CudaModule module) {
    REQUIRE(mock.capture_mode == DRIVER_CAPTURE_RELAXED || saboteur.lost_context);
    return destroy(module);
}

#define COPIER ((CudaFunction) & mock)

static CudaResult module_function(CudaFunction *function, CudaModule module, const char *name) {
    MAY_FAIL_IN_CONTEXT();
    if (g_str_equal(name, CUDA_COPIER_NAME)) {
        *function = COPIER;
        return use(module);
    }
    uint32_t index = 0;
    while (!g_str_equal(executable_kernel(mock.code->executable, index)->name, name))
        index++;
    *function = (CudaFunction)executable_kernel(mock.code->executable, index);
    return use(module);
}

static Node node_of(CudaFunction function, void **parameters) {
    REQUIRE(function);
    Node node = {(const ExecutableKernel *)function, {0}};
    for (uint32_t i = 0; i <= kernel_argument_count(node.kernel); i++)
        node.parameters[i] = *(const uint64_t *)parameters[i];
    return node;
}

static void run(const Node *node) {
    mock.milliseconds += node->kernel ? 1 : mock_card.library_milliseconds;
    mock_card.library_calls += !node->kernel;
    if (!node->kernel)
        return;
    HostKernel *entry = (HostKernel *)(mock.code->pages + node->kernel->host_offset);
    entry(node->parameters + 1, 0, (int64_t)node->parameters[0]);
}

static CudaNode add_node(CudaGraph graph, Node node) {
    graph->latest = GUINT_TO_POINTER(g_array_append_val(graph->nodes, node)->len);
    return graph->latest;
}

static CudaResult queue(CudaStream stream, Node node) {
    if (stream->capture)
        add_node(stream->capture, node);
    else
        run(&node);
    return use(stream);
}

void mock_driver_queue_library_call(CudaStream stream) {
    queue(stream, (Node){0});
}

static CudaResult launch(CudaFunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                         unsigned threads, unsigned block_y, unsigned block_z,
                         G_GNUC_UNUSED unsigned shared_bytes, CudaStream stream, void **parameters,
                         G_GNUC_UNUSED void **extra) {
    REQUIRE(blocks > 0 && blocks <= INT32_MAX && grid_y == 1 && grid_z == 1);
    REQUIRE(threads == CUDA_BLOCK_THREADS && block_y == 1 && block_z == 1);
    MAY_FAIL_IN_CONTEXT();
    if (function != COPIER)
        return queue(stream, node_of(function, parameters));
    memcpy(*(void **)parameters[0], *(void **)parameters[1], *(size_t *)parameters[3]);
    return use(stream);
}

static CudaResult launch_with(CudaLaunchConfigPointer given, CudaFunction function,
                              void **parameters, void **extra) {
    const CudaLaunchConfig *config = (const CudaLaunchConfig *)given;
    REQUIRE(config->attribute_count == 1 && config->attributes->name == DRIVER_MAY_OVERLAP);
    REQUIRE(function != COPIER && !mock_card.lacks_overlap && config->stream->capture);
    mock_card.overlaps++;
    return launch(function, config->grid[0], config->grid[1], config->grid[2], config->block[0],
                  config->block[1], config->block[2], config->shared_bytes, config->stream,
                  parameters, extra);
}

static CudaGraph graph_in(CudaContext context) {
    CudaGraph graph = create(sizeof *graph);
    *graph = (struct CUgraph_st){context, g_array_new(FALSE, FALSE, sizeof(Node)), NULL, false};
    return graph;
}

static CudaResult graph_create(CudaGraph *graph, G_GNUC_UNUSED unsigned flags) {
    MAY_FAIL_IN_CONTEXT();
    *graph = graph_in(current_context());
    return DRIVER_SUCCESS;
}

/* The nodes run in the order of their making, so each must follow the one before. */
static CudaResult graph_add_kernel(CudaNode *node, CudaGraph graph, const CudaNode *earlier,
                                   size_t count, CudaKernelNodePointer given) {
    REQUIRE(!graph->lacks_edge && (count == 0 || (count == 1 && *earlier == graph->latest)));
    MAY_FAIL_IN_CONTEXT();
    graph->lacks_edge = graph->latest && count == 0;
    const CudaKernelNode *kernel = (const CudaKernelNode *)given;
    *node = add_node(graph, node_of(kernel->function, kernel->parameters));
    return DRIVER_SUCCESS;
}

static CudaResult graph_add_edges(CudaGraph graph, const CudaNode *from, const CudaNode *to,
                                  CudaEdgePointer given, size_t count) {
    const CudaEdge *edge = (const CudaEdge *)given;
    REQUIRE(edge->from_port == DRIVER_PROGRAMMATIC_PORT && edge->type == DRIVER_PROGRAMMATIC_EDGE);
    REQUIRE(count == 1 && *to == graph->latest && GPOINTER_TO_UINT(*from) + 1 == graph->nodes->len);
    REQUIRE(graph->lacks_edge && !mock_card.lacks_overlap);
    MAY_FAIL_IN_CONTEXT();
    mock_card.overlaps++;
    graph->lacks_edge = false;
    return DRIVER_SUCCESS;
}

static CudaResult capture_begin(CudaStream stream, unsigned mode) {
    REQUIRE(mock_card.is_callers_turn ||
            (stream->context != PRIMARY_CONTEXT && mode == DRIVER_CAPTURE_RELAXED));
    REQUIRE(!stream->capture);
    MAY_FAIL_IN_CONTEXT();
    stream->capture = graph_in(stream->context);
    return DRIVER_SUCCESS;
}

static CudaResult capture_state(CudaStream stream, G_GNUC_UNUSED unsigned *status,
                                G_GNUC_UNUSED uint64_t *id, G_GNUC_UNUSED CudaGraph *graph,
                                const CudaNode **leaves, size_t *count) {
    MAY_FAIL_IN_CONTEXT();
    *leaves = &stream->capture->latest;
    *count = 1;
    return DRIVER_SUCCESS;
}

static CudaResult graph_destroy(CudaGraph graph) {
    g_array_unref(graph->nodes);
    return destroy(graph);
}

/* Even one that fails ends the capture. */
static CudaResult capture_end(CudaStream stream, CudaGraph *graph) {
    REQUIRE(stream->capture);
    *graph = g_steal_pointer(&stream->capture);
    if (!saboteur_strikes(__func__))
        return DRIVER_SUCCESS;
    graph_destroy(g_steal_pointer(graph));
    return latest_failure();
}

static CudaResult instance_create(CudaInstance *instance, CudaGraph graph,
                                  G_GNUC_UNUSED unsigned long long flags) {
    REQUIRE(!graph->lacks_edge);
    MAY_FAIL_IN_CONTEXT();
    *instance = create(sizeof **instance);
    **instance = (struct CUgraphExec_st){graph->context, g_array_copy(graph->nodes)};
    return DRIVER_SUCCESS;
}

static CudaResult instance_destroy(CudaInstance instance) {
    g_array_unref(instance->nodes);
    return destroy(instance);
}

static CudaResult instance_set_kernel(CudaInstance instance, CudaNode node,
                                      CudaKernelNodePointer given) {
    REQUIRE(instance->context == current_context());
    MAY_FAIL_IN_CONTEXT();
    const CudaKernelNode *kernel = (const CudaKernelNode *)given;
    g_array_index(instance->nodes, Node, GPOINTER_TO_UINT(node) - 1) =
        node_of(kernel->function, kernel->parameters);
    return DRIVER_SUCCESS;
}

static CudaResult instance_update(CudaInstance instance, CudaGraph graph,
                                  G_GNUC_UNUSED CudaUpdateResultPointer verdict) {
    REQUIRE(instance->nodes->len == graph->nodes->len);
    MAY_FAIL_IN_CONTEXT();
    memcpy(instance->nodes->data, graph->nodes->data, graph->nodes->len * sizeof(Node));
    return DRIVER_SUCCESS;
}

static CudaResult instance_launch(CudaInstance instance, CudaStream stream) {
    MAY_FAIL_IN_CONTEXT();
    mock.milliseconds = 0;
    for (guint i = 0; i < instance->nodes->len; i++)
        run(&g_array_index(instance->nodes, Node, i));
    return use(stream);
}

static const CudaDriver MOCK_DRIVER = {
    .error_name = error_name,
    .error_text = error_text,
    .version = driver_version,
    .card_count = card_count,
    .card_get = card_get,
    .card_attribute = card_attribute,
    .card_reaches = card_reaches,
    .context_reach = context_reach,
    .context_retain = context_retain,
    .context_release = context_release,
    .context_push = context_push,
    .context_pop = context_pop,
    .swap_capture_mode = swap_capture_mode,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .stream_follow = stream_follow,
    .stream_context = stream_context,
    .stream_capturing = stream_capturing,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_elapsed = event_elapsed,
    .memory_allocate = memory_allocate,
    .memory_info = memory_info,
    .memory_free = memory_free,
    .pinned_allocate = pinned_allocate,
    .pinned_free = pinned_free,
    .pin = pin,
    .unpin = unpin,
    .copy = copy,
    .module_load = module_load,
    .module_unload = module_unload,
    .module_function = module_function,
    .launch = launch,
    .launch_with = launch_with,
    .card_resource = card_resource,
    .resource_set_create = resource_set_create,
    .green_create = green_create,
    .green_destroy = green_destroy,
    .green_as_context = green_as_context,
    .graph_create = graph_create,
    .graph_add_kernel = graph_add_kernel,
    .graph_add_edges = graph_add_edges,
    .capture_begin = capture_begin,
    .capture_state = capture_state,
    .graph_destroy = graph_destroy,
    .capture_end = capture_end,
    .instance_create = instance_create,
    .instance_destroy = instance_destroy,
    .instance_set_kernel = instance_set_kernel,
    .instance_update = instance_update,
    .instance_launch = instance_launch,
    .has_graphs = true,
};

void mock_driver_require(void) {
    if (!CAN_MOCK_DRIVER)
        cr_skip_test("the driver cannot be mocked in shared libraries");
}

void mock_driver_install(const DpExecutable *executable) {
    g_clear_pointer(&mock.code, host_code_free);
    mock.process = getpid();
    if (executable)
        mock.code = host_code_load(executable, NULL);
    if (!mock.handles)
        mock.handles = g_hash_table_new(NULL, NULL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
char *__real_driver_start(CudaDriver *driver, const char *library);

char *__wrap_driver_start(CudaDriver *driver, const char *library) {
    if (!mock.code)
        return __real_driver_start(driver, library);
    *driver = MOCK_DRIVER;
    driver->has_capture = !mock_card.lacks_green_contexts;
    driver->has_overlap = !mock_card.lacks_overlap;
    return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */
