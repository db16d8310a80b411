// Elementwise operations on many tensors in one launch. A block takes one chunk of one tensor.
// Macros choose the variant:
//
//   ADAM, SCALE, AXPBY or L2NORM   the operation
//   LISTS, T0 to T4                the number of tensor lists, and the type of each
//   CAPACITY                       tensors of each list that fit in a launch's parameters
//   BLOCK, CHUNK                   threads in a block, and its elements
#include "numeric.cuh"

constexpr int VECTOR = 4;
constexpr int PACKS = CHUNK / BLOCK / VECTOR;

// Passed by value, which needs no copy to the device and so can be captured in a CUDA graph.
struct Table {
    long long count;
    long long ends[CAPACITY]; // the block after each tensor's last
    long long sizes[CAPACITY];
    char *addresses[LISTS][CAPACITY];
};

// This block's chunk of each list, held in registers.
struct Chunk {
    long long offset;
    int size;
    bool whole; // full and aligned
    char *addresses[LISTS];
    float values[LISTS][PACKS * VECTOR];

    __device__ explicit Chunk(const Table &table)
    {
        int tensor = 0;
        for (int last = table.count - 1; tensor < last;) {
            int middle = (tensor + last) / 2;
            if (blockIdx.x < table.ends[middle])
                last = middle;
            else
                tensor = middle + 1;
        }
        offset = (blockIdx.x - (tensor ? table.ends[tensor - 1] : 0)) * CHUNK;
        size = min(table.sizes[tensor] - offset, static_cast<long long>(CHUNK));
        whole = size == CHUNK;
#pragma unroll
        for (int list = 0; list < LISTS; list++) {
            addresses[list] = table.addresses[list][tensor];
            whole &= reinterpret_cast<unsigned long long>(addresses[list]) % 16 == 0;
        }
    }

    // Reads the lists that have a bit in READ, calls operate(values of one element), and writes
    // those in WRITE. Elements past the end of the tensor are zeros.
    template <unsigned READ, unsigned WRITE, typename Operate>
    __device__ void apply(Operate operate)
    {
        if (whole)
            transfer<READ, false, VECTOR>();
        else
            transfer<READ, false, 1>();
#pragma unroll
        for (int i = 0; i < PACKS * VECTOR; i++) {
            float element[LISTS];
#pragma unroll
            for (int list = 0; list < LISTS; list++)
                element[list] = READ >> list & 1 ? values[list][i] : 0;
            operate(element);
#pragma unroll
            for (int list = 0; list < LISTS; list++)
                values[list][i] = element[list];
        }
        if (whole)
            transfer<WRITE, true, VECTOR>();
        else
            transfer<WRITE, true, 1>();
    }

  private:
    template <unsigned MASK, bool STORE, int N> __device__ void transfer()
    {
        transfer_list<T0, 0, MASK, STORE, N>();
        transfer_list<T1, 1, MASK, STORE, N>();
        transfer_list<T2, 2, MASK, STORE, N>();
        transfer_list<T3, 3, MASK, STORE, N>();
        transfer_list<T4, 4, MASK, STORE, N>();
    }

    template <typename T, int LIST, unsigned MASK, bool STORE, int N>
    __device__ void transfer_list()
    {
        if constexpr (LIST < LISTS && MASK >> LIST & 1) {
            T *start = reinterpret_cast<T *>(addresses[LIST]) + offset;
#pragma unroll
            for (int slot = 0; slot < PACKS * VECTOR / N; slot++) {
                int pack = slot * BLOCK + threadIdx.x;
                bool inside = N > 1 || pack < size;
                Pack<float, N> floats = {};
                if (!STORE && inside)
                    floats = convert<float>(load<T, N>(start, pack));
#pragma unroll
                for (int i = 0; i < N; i++) {
                    if (STORE)
                        floats.at[i] = values[LIST][slot * N + i];
                    else
                        values[LIST][slot * N + i] = floats.at[i];
                }
                if (STORE && inside)
                    store<T>(start, pack, floats);
            }
        }
    }
};

#if defined(ADAM)

// Derived in double precision by the host: 1 - 0.999f is wrong in its fifth digit.
struct Beta {
    float value, complement, logarithm;
};

struct Settings {
    Beta beta1, beta2;
    float rate, step, epsilon, decay;
    int decoupled, correct_bias;
};

// The lists are gradients, parameters, both moments and, if there is a fifth, master parameters.
// With CAPTURABLE, what changes from step to step is read from the device.
__global__ void __launch_bounds__(BLOCK)
    adam(const int *skip, const Table table, Settings settings, const float *rate, const int *step,
         const float *inverse_scale)
{
    constexpr int GRADIENT = 0, PARAMETER = 1, MEAN = 2, SQUARE = 3;
    constexpr int EXACT = LISTS == 5 ? 4 : PARAMETER;
    constexpr unsigned STATE = 1 << EXACT | 1 << MEAN | 1 << SQUARE;

    float unscale = 1;
    if constexpr (CAPTURABLE) {
        if (*skip == 1)
            return;
        settings.rate = *rate;
        settings.step = *step;
        unscale = *inverse_scale;
    }
    float step_size = settings.rate, deviation_scale = 1;
    if (settings.correct_bias) {
        step_size /= -expm1f(settings.step * settings.beta1.logarithm);
        deviation_scale = 1 / sqrtf(-expm1f(settings.step * settings.beta2.logarithm));
    }
    float l2 = settings.decoupled ? 0 : settings.decay;
    float shrink = settings.decoupled ? settings.rate * settings.decay : 0;

    Chunk(table).apply<STATE | 1 << GRADIENT, STATE | 1 << PARAMETER | CAPTURABLE << GRADIENT>(
        [&](float(&e)[LISTS]) {
            e[GRADIENT] *= unscale;
            float gradient = e[GRADIENT] + l2 * e[EXACT];
            e[MEAN] = settings.beta1.value * e[MEAN] + settings.beta1.complement * gradient;
            e[SQUARE] =
                settings.beta2.value * e[SQUARE] + settings.beta2.complement * gradient * gradient;
            float update = e[MEAN] / (sqrtf(e[SQUARE]) * deviation_scale + settings.epsilon);
            e[PARAMETER] = e[EXACT] -= step_size * update + shrink * e[EXACT];
        });
}

#elif defined(SCALE)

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

#elif defined(L2NORM)

__global__ void __launch_bounds__(BLOCK)
    square_chunks(int *overflow, const Table table, float *chunk_sums)
{
    float sum[1] = {};
    Chunk(table).apply<0b1, 0>([&](float(&e)[LISTS]) { sum[0] += e[0] * e[0]; });
    team_sum<BLOCK, BLOCK>(sum, 0);
    if (threadIdx.x == 0) {
        chunk_sums[blockIdx.x] = sum[0];
        if (!isfinite(sum[0]))
            *overflow = 1;
    }
}

// A block for each tensor. The order is fixed, so that all ranks agree on a gradient's norm.
__global__ void __launch_bounds__(BLOCK)
    sum_chunks(const float *chunk_sums, const Table table, double *tensor_sums)
{
    double sum[1] = {};
    for (long long chunk = (blockIdx.x ? table.ends[blockIdx.x - 1] : 0) + threadIdx.x;
         chunk < table.ends[blockIdx.x]; chunk += BLOCK)
        sum[0] += chunk_sums[chunk];
    team_sum<BLOCK, BLOCK>(sum, 0);
    if (threadIdx.x == 0)
        tensor_sums[blockIdx.x] = sum[0];
}

#endif
