/* A plan as a bar chart of its layers. */
#ifndef DP_PICTURE_LAYER_CHART_H
#define DP_PICTURE_LAYER_CHART_H

#include "picture/canvas.h"

/* `layers` are those of the canvas's scene. */
void layer_chart_draw(const Canvas *canvas, const ModelLayers *layers);

#endif
