// Layer norm and RMS norm over the rows of a matrix.
//
// A team of threads owns a row and keeps it in registers, so each pass reads memory once. Macros
// choose the variant:
//
//   X, Y, W    the types of the input, of the output and its gradient, and of the weights
//   Real       the type of all arithmetic
//   CENTERED   layer norm, with a mean and a bias; otherwise RMS norm
//   AFFINE     there are weights
//   VECTOR     elements in a pack; it divides the width
//   TEAM       threads for a row
//   BLOCK      threads in a block, a multiple of TEAM
//   RESIDENT   blocks that must fit on a multiprocessor
//   PACKS      packs for a thread, or 0 for a row too wide for registers
//   KEEP       the inputs stay in registers between passes; otherwise they are read again
#include "numeric.cuh"

using Reals = Pack<Real, VECTOR>;

constexpr int TEAMS = BLOCK / TEAM;
constexpr int SLOTS = PACKS ? PACKS : 1;

// Calls visit(slot, pack) for each of this thread's packs in a row of `packs`. After unrolling,
// `slot` is a constant, so that an array indexed by it lives in registers.
template <typename Visit> __device__ void for_each_pack(long long packs, Visit visit)
{
    int first = threadIdx.x % TEAM;
    if constexpr (PACKS > 0) {
#pragma unroll
        for (int slot = 0; slot < PACKS; slot++)
            if (first + slot * TEAM < int(packs))
                visit(slot, first + slot * TEAM);
    } else {
#pragma unroll 2
        for (long long pack = first; pack < packs; pack += TEAM)
            visit(0, pack);
    }
}

// This thread's share of one row.
template <typename T> struct Row {
    const Pack<T, VECTOR> *start;
    Pack<T, VECTOR> kept[KEEP ? SLOTS : 1];

    __device__ Row(const void *matrix, long long first_pack, long long packs)
        : start(static_cast<const Pack<T, VECTOR> *>(matrix) + first_pack)
    {
        if constexpr (KEEP)
            for_each_pack(packs, [&](int slot, long long pack) { kept[slot] = start[pack]; });
    }

    __device__ Reals get(int slot, long long pack) const
    {
        return convert<Real>(KEEP ? kept[slot] : start[pack]);
    }
};

__device__ inline Reals weights_or(bool present, const void *weights, long long pack,
                                   Real otherwise)
{
    if (present)
        return convert<Real>(load<W, VECTOR>(weights, pack));
    Reals filled;
#pragma unroll
    for (int i = 0; i < VECTOR; i++)
        filled.at[i] = otherwise;
    return filled;
}

#ifndef BACKWARD

__global__ void __launch_bounds__(BLOCK, RESIDENT)
    forward(const void *__restrict__ input, const void *__restrict__ weight,
            const void *__restrict__ bias, void *__restrict__ output, void *__restrict__ means,
            void *__restrict__ inverse_deviations, long long rows, long long width, Real epsilon)
{
    long long row = blockIdx.x * static_cast<long long>(TEAMS) + threadIdx.x / TEAM;
    // A team past the last row gets no packs, but still takes part in the barriers.
    long long packs = row < rows ? width / VECTOR : 0;
    Row<X> x(input, row * packs, packs);

    Real estimate = 0;
    if constexpr (CENTERED) {
        Real sums[2] = {};
        for_each_pack(packs, [&](int slot, long long pack) {
            Reals values = x.get(slot, pack);
#pragma unroll
            for (int i = 0; i < VECTOR; i++)
                sums[i % 2] += values.at[i];
        });
        Real sum[1] = {sums[0] + sums[1]};
        team_sum<TEAM, BLOCK>(sum, 0);
        estimate = sum[0] / Real(width);
    }

    // What is left after taking the estimate off corrects its rounding, so that a mean far from
    // zero costs no accuracy.
    Real moments[1 + CENTERED] = {};
    for_each_pack(packs, [&](int slot, long long pack) {
        Reals values = x.get(slot, pack);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            Real offset = values.at[i] - estimate;
            moments[0] += offset * offset;
            if constexpr (CENTERED)
                moments[CENTERED] += offset;
        }
    });
    team_sum<TEAM, BLOCK>(moments, 1);
    Real correction = CENTERED ? moments[CENTERED] / Real(width) : 0;
    Real variance = moments[0] / Real(width) - correction * correction;
    Real scale = 1 / sqrt((variance < 0 ? 0 : variance) + epsilon);

    if (row < rows && threadIdx.x % TEAM == 0) {
        if constexpr (CENTERED)
            static_cast<Real *>(means)[row] = estimate + correction;
        static_cast<Real *>(inverse_deviations)[row] = scale;
    }
    for_each_pack(packs, [&](int slot, long long pack) {
        Reals values = x.get(slot, pack);
        Reals w = weights_or(AFFINE, weight, pack, 1);
        Reals b = weights_or(AFFINE && CENTERED, bias, pack, 0);
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            values.at[i] = (values.at[i] - estimate - correction) * scale * w.at[i] + b.at[i];
        store<Y>(output, row * packs + pack, values);
    });
}

#else

// FROM_OUTPUT: the forward pass kept its output to save memory, and X is the type of that.

constexpr int GRADIENTS = AFFINE ? 1 + CENTERED : 0; // of the weight, then of the bias

// Never fused into an addition, so that both passes round it alike and equal terms cancel.
__device__ inline Real product(Real a, Real b)
{
    if constexpr (sizeof(Real) == sizeof(float))
        return __fmul_rn(a, b);
    else
        return __dmul_rn(a, b);
}

// Adds the teams' sums up, and writes them as one row of `partials`.
__device__ inline void write_block_sums(const Reals (&sums)[SLOTS], Reals *partials,
                                        long long packs)
{
    if constexpr (TEAMS == 1) {
        for_each_pack(packs, [&](int slot, long long pack) { partials[pack] = sums[slot]; });
    } else {
        __shared__ Reals staged[TEAMS][TEAM];
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            staged[threadIdx.x / TEAM][threadIdx.x % TEAM] = sums[slot];
            __syncthreads();
            for (int column = threadIdx.x; column < TEAM * VECTOR; column += BLOCK) {
                int pack = slot * TEAM + column / VECTOR;
                double sum = 0;
#pragma unroll 8
                for (int team = 0; team < TEAMS; team++)
                    sum += staged[team][column / VECTOR].at[column % VECTOR];
                if (pack < packs)
                    partials[pack].at[column % VECTOR] = sum;
            }
            __syncthreads();
        }
    }
}

// Each block takes every gridDim.x-th group of rows, and sums the gradients of the weights on the
// way, into its own GRADIENTS rows of `partials`. With PACKS of 0 these must start as zeros.
__global__ void __launch_bounds__(BLOCK, RESIDENT)
    backward(const void *__restrict__ output_gradient, const void *__restrict__ saved,
             const void *__restrict__ means, const void *__restrict__ inverse_deviations,
             const void *weight, const void *bias, void *input_gradient, void *partials,
             long long rows, long long width, Real epsilon)
{
    const long long row_packs = width / VECTOR;
    const long long stride = gridDim.x * static_cast<long long>(TEAMS);
    Reals *block_partials = static_cast<Reals *>(partials) + blockIdx.x * GRADIENTS * row_packs;
    Reals column_sums[2][SLOTS] = {};

    int turn = 0;
    for (long long first = blockIdx.x * static_cast<long long>(TEAMS); first < rows;
         first += stride, turn ^= 1) {
        long long row = first + threadIdx.x / TEAM;
        long long packs = row < rows ? row_packs : 0;
        Row<Y> dy(output_gradient, row * packs, packs);
        Row<X> x(saved, row * packs, packs);
        Real scale = row < rows ? static_cast<const Real *>(inverse_deviations)[row] : 0;
        Real mean =
            row < rows && CENTERED && !FROM_OUTPUT ? static_cast<const Real *>(means)[row] : 0;

        auto normalized = [&](int slot, long long pack, const Reals &w) {
            Reals values = x.get(slot, pack);
            Reals b = weights_or(FROM_OUTPUT && AFFINE && CENTERED, bias, pack, 0);
#pragma unroll
            for (int i = 0; i < VECTOR; i++) {
                if constexpr (!FROM_OUTPUT)
                    values.at[i] = (values.at[i] - mean) * scale;
                else if constexpr (AFFINE)
                    values.at[i] =
                        (values.at[i] - b.at[i]) / copysign(fmax(fabs(w.at[i]), epsilon), w.at[i]);
            }
            return values;
        };

        Real row_sums[1 + CENTERED] = {};
        for_each_pack(packs, [&](int slot, long long pack) {
            Reals w = weights_or(AFFINE, weight, pack, 1);
            Reals unit = normalized(slot, pack, w), gradient = dy.get(slot, pack);
#pragma unroll
            for (int g = 0; g < GRADIENTS; g++) {
                Reals sums = PACKS ? column_sums[g][slot] : block_partials[g * packs + pack];
#pragma unroll
                for (int i = 0; i < VECTOR; i++)
                    sums.at[i] += g == 0 ? gradient.at[i] * unit.at[i] : gradient.at[i];
                if constexpr (PACKS > 0)
                    column_sums[g][slot] = sums;
                else
                    block_partials[g * packs + pack] = sums;
            }
#pragma unroll
            for (int i = 0; i < VECTOR; i++) {
                Real weighted = product(gradient.at[i], w.at[i]);
                row_sums[0] += weighted * unit.at[i];
                if constexpr (CENTERED)
                    row_sums[CENTERED] += weighted;
            }
        });
        team_sum<TEAM, BLOCK>(row_sums, turn);
        Real projection = row_sums[0] / Real(width);
        Real shift = CENTERED ? row_sums[CENTERED] / Real(width) : 0;

        for_each_pack(packs, [&](int slot, long long pack) {
            Reals w = weights_or(AFFINE, weight, pack, 1);
            Reals unit = normalized(slot, pack, w), gradient = dy.get(slot, pack);
#pragma unroll
            for (int i = 0; i < VECTOR; i++)
                gradient.at[i] =
                    (product(gradient.at[i], w.at[i]) - shift - unit.at[i] * projection) * scale;
            store<X>(input_gradient, row * packs + pack, gradient);
        });
    }

    if constexpr (PACKS > 0)
#pragma unroll
        for (int g = 0; g < GRADIENTS; g++)
            write_block_sums(column_sums[g], block_partials + g * row_packs, row_packs);
}

// Adds the blocks' partial sums up in a fixed order, so that every run gives the same bits.
// A block is 32 columns by 32 lanes, and blockIdx.y picks the gradient.
__global__ void __launch_bounds__(1024)
    sum_partials(const void *partials, void *weight_gradient, void *bias_gradient, int count,
                 long long width)
{
    __shared__ Real staged[32][33];
    long long column = blockIdx.x * 32ll + threadIdx.x;
    Real sum[1] = {};
    if (column < width)
#pragma unroll 4
        for (int block = threadIdx.y; block < count; block += 32)
            sum[0] += static_cast<const Real *>(
                partials)[(block * GRADIENTS + blockIdx.y) * width + column];
    staged[threadIdx.y][threadIdx.x] = sum[0];
    __syncthreads();

    sum[0] = staged[threadIdx.x][threadIdx.y];
    team_sum<32, 1024>(sum, 0);
    column = blockIdx.x * 32ll + threadIdx.y;
    if (threadIdx.x == 0 && column < width)
        static_cast<W *>(blockIdx.y ? bias_gradient : weight_gradient)[column] = W(sum[0]);
}

#endif
