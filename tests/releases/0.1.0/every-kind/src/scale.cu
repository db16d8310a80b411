#include "tile.h"

template <typename T> __global__ void scale(T *x)
{
    x[threadIdx.x] *= TILE;
}
