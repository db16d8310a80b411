// Elementwise operations on many tensors in one launch. A block takes one chunk of one tensor.
// Macros choose the variant:
//
//   ADAM, SCALE and so on          the operation
//   LISTS, T0 to T4                the number of tensor lists, and the type of each
//   CAPACITY                       tensors of each list that fit in a launch's parameters
//   BLOCK, CHUNK                   threads in a block, and its elements
#pragma once

#include "numeric.cuh"

constexpr int VECTOR = 4;
constexpr int PACKS = CHUNK / BLOCK / VECTOR;

// Passed by value, which needs no copy to the device and so can be captured in a CUDA graph.
struct Table {
    long long first, count;   // of the tensors that this launch takes
    long long ends[CAPACITY]; // the block after each tensor's last
    long long sizes[CAPACITY];
    char *addresses[LISTS][CAPACITY];
};

// This block's chunk of each list, held in registers.
struct Chunk {
    long long index; // of the tensor in its list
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
        index = table.first + tensor;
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
