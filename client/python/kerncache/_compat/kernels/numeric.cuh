// Element types, wide memory accesses and sums. No header is included, so these kernels compile in
// a tenth of a second, on a machine that has nothing of CUDA but NVRTC.
#pragma once

struct Half {
    unsigned short bits;

    Half() = default;
    __device__ explicit Half(float value)
    {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    __device__ explicit operator float() const
    {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct BFloat16 {
    unsigned short bits;

    BFloat16() = default;
    __device__ explicit BFloat16(float value)
    {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        unsigned word = __float_as_uint(value);
        bits = isnan(value) ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
    }
    __device__ explicit operator float() const
    {
        return __uint_as_float(unsigned(bits) << 16);
    }
};

// N neighbouring elements, moved by one instruction. The address must be aligned to their size.
template <typename T, int N> struct alignas(sizeof(T) * N) Pack {
    T at[N];
};

template <typename T, int N> __device__ Pack<T, N> load(const void *base, long long pack)
{
    return static_cast<const Pack<T, N> *>(base)[pack];
}

template <typename To, typename From, int N> __device__ Pack<To, N> convert(Pack<From, N> from)
{
    Pack<To, N> to;
#pragma unroll
    for (int i = 0; i < N; i++)
        to.at[i] = static_cast<To>(from.at[i]);
    return to;
}

template <typename T, typename From, int N>
__device__ void store(void *base, long long pack, Pack<From, N> values)
{
    static_cast<Pack<T, N> *>(base)[pack] = convert<T>(values);
}

struct Add {
    template <typename T> __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

// Combines each value over a team of MEMBERS neighbouring threads: a power of two up to 32, or
// whole warps. Zero must be neutral. The whole block must call it, and alternate `turn`, which
// saves a second barrier.
template <int MEMBERS, int THREADS, typename T, int N, typename Combine>
__device__ void team_reduce(T (&values)[N], int turn, Combine combine)
{
#pragma unroll
    for (int step = (MEMBERS < 32 ? MEMBERS : 32) / 2; step > 0; step /= 2)
#pragma unroll
        for (int i = 0; i < N; i++)
            values[i] = combine(values[i], __shfl_xor_sync(~0u, values[i], step));

    if constexpr (MEMBERS > 32) {
        constexpr int WARPS = MEMBERS / 32;
        __shared__ T sums[2][N][THREADS / MEMBERS][WARPS];
        int team = threadIdx.x / MEMBERS, lane = threadIdx.x % 32;
        if (lane == 0)
#pragma unroll
            for (int i = 0; i < N; i++)
                sums[turn][i][team][threadIdx.x % MEMBERS / 32] = values[i];
        __syncthreads();

        if constexpr (WARPS <= 8) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                values[i] = sums[turn][i][team][0];
#pragma unroll
                for (int warp = 1; warp < WARPS; warp++)
                    values[i] = combine(values[i], sums[turn][i][team][warp]);
            }
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                values[i] = lane < WARPS ? sums[turn][i][team][lane] : 0;
            team_reduce<32, THREADS>(values, turn, combine);
        }
    }
}

template <int MEMBERS, int THREADS, typename T, int N>
__device__ void team_sum(T (&values)[N], int turn)
{
    team_reduce<MEMBERS, THREADS>(values, turn, Add());
}
