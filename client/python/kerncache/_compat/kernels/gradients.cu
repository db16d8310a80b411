// Scales and norms of many tensors.
#include "tensor_lists.cuh"

#if defined(SCALE)

__global__ void __launch_bounds__(BLOCK) scale(int *overflow, const Table table, float factor)
{
    bool finite = true;
    Chunk(table).apply<0b01, 0b10>([&](float(&e)[LISTS]) {
        finite &= isfinite(e[0]);
        e[1] = e[0] * factor;
    });
    if (!finite)
        *overflow = 1;
}

#elif defined(AXPBY)

// `checked` is the input to watch for overflow, or -1 for both.
__global__ void __launch_bounds__(BLOCK)
    axpby(int *overflow, const Table table, float a, float b, int checked)
{
    bool x_finite = true, y_finite = true;
    Chunk(table).apply<0b011, 0b100>([&](float(&e)[LISTS]) {
        x_finite &= isfinite(e[0]);
        y_finite &= isfinite(e[1]);
        e[2] = a * e[0] + b * e[1];
    });
    if ((!x_finite && (checked == 0 || checked == -1)) ||
        (!y_finite && (checked == 1 || checked == -1)))
        *overflow = 1;
}

#elif defined(L2NORM) || defined(MAX_NORM)

// A total is the sum of the squares, or the largest magnitude.
#ifdef L2NORM
using Combine = Add;
__device__ inline float term(float value)
{
    return value * value;
}
#else
struct Combine {
    template <typename T> __device__ T operator()(T a, T b) const
    {
        return a < b ? b : a;
    }
};
__device__ inline float term(float value)
{
    return fabsf(value);
}
#endif

// A second list gets the first times `factor`. `inverse_scale` may be null.
__global__ void __launch_bounds__(BLOCK)
    reduce_chunks(int *overflow, const Table table, float *chunk_totals, const float *inverse_scale,
                  float factor)
{
    float total[1] = {}, unscale = inverse_scale ? *inverse_scale : 1;
    Chunk(table).apply<0b01, 0b10>([&](float(&e)[LISTS]) {
        total[0] = Combine()(total[0], term(e[0] * unscale));
        e[LISTS - 1] = e[0] * factor;
    });
    team_reduce<BLOCK, BLOCK>(total, 0, Combine());
    if (threadIdx.x == 0) {
        chunk_totals[blockIdx.x] = total[0];
        if (!isfinite(total[0]))
            *overflow = 1;
    }
}

// A block for each tensor. The order is fixed, so that all ranks agree on a gradient's norm.
__global__ void __launch_bounds__(BLOCK)
    reduce_tensors(const float *chunk_totals, const Table table, double *tensor_totals)
{
    double total[1] = {};
    for (long long chunk = (blockIdx.x ? table.ends[blockIdx.x - 1] : 0) + threadIdx.x;
         chunk < table.ends[blockIdx.x]; chunk += BLOCK)
        total[0] = Combine()(total[0], double(chunk_totals[chunk]));
    team_reduce<BLOCK, BLOCK>(total, 0, Combine());
    if (threadIdx.x == 0)
        tensor_totals[table.first + blockIdx.x] = total[0];
}

#endif
