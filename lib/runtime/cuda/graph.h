/* Runs of launches as CUDA graphs: the entries of the same names in BackendTable. */
#ifndef DP_RUNTIME_CUDA_GRAPH_H
#define DP_RUNTIME_CUDA_GRAPH_H

#include "runtime/device/backend.h"

void *cuda_record_graph(Backend *backend, const Launch *launches, uint32_t count);
bool cuda_update_graph(Backend *backend, void *graph, const Launch *launches, const bool *changed);
bool cuda_launch_graph(Backend *backend, void *graph, DpDiagnostics *diagnostics);
void cuda_free_graph(Backend *backend, void *graph);

#endif
