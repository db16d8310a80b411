// The steps of optimizers. Each does nothing if `skip` is given and set.
#include "tensor_lists.cuh"

// The lists, but for LAMB's second stage.
enum {
    GRADIENT,
    PARAMETER,
    MEAN
};

// The moving average is value * old + weight * new. All is derived in double precision by the host:
// 1 - 0.999f is wrong in its fifth digit.
struct Beta {
    float value, weight, logarithm;

    __device__ float average(float old, float latest) const
    {
        return value * old + weight * latest;
    }
};

struct Settings {
    Beta beta1, beta2;
    float rate, step, epsilon, decay;
    int decoupled, correct_bias;

    // What an average that began at zero falls short by, as a factor.
    __device__ float bias(const Beta &beta) const
    {
        return correct_bias ? -expm1f(step * beta.logarithm) : 1;
    }

    // Weight decay goes either into the gradient or into the update.
    __device__ float gradient_decay() const
    {
        return decoupled ? 0 : decay;
    }
    __device__ float update_decay() const
    {
        return decoupled ? decay : 0;
    }
};

__device__ inline bool is_set(const int *skip)
{
    return skip && *skip;
}

template <typename T> __device__ float given_or(const T *given, float otherwise)
{
    return given ? *given : otherwise;
}

#if defined(ADAM) || defined(CAPTURABLE_ADAM)

// The lists are gradients, parameters, both moments and, if there is a fifth, master parameters.
// The capturable one reads from the device what changes from step to step.
__global__ void __launch_bounds__(BLOCK)
    adam(const int *skip, const Table table, Settings settings, const float *rate, const int *step,
         const float *inverse_scale)
{
    constexpr int SQUARE = 3, EXACT = LISTS == 5 ? 4 : PARAMETER;
    constexpr unsigned STATE = 1 << EXACT | 1 << MEAN | 1 << SQUARE;

#ifdef CAPTURABLE_ADAM
    if (*skip == 1)
        return;
    settings.rate = *rate;
    settings.step = *step;
    const float unscale = *inverse_scale;
    constexpr unsigned WRITTEN = STATE | 1 << PARAMETER | 1 << GRADIENT;
#else
    const float unscale = 1;
    constexpr unsigned WRITTEN = STATE;
#endif
    float step_size = settings.rate / settings.bias(settings.beta1);
    float deviation_scale = 1 / sqrtf(settings.bias(settings.beta2));
    float l2 = settings.gradient_decay(), shrink = settings.rate * settings.update_decay();

    Chunk(table).apply<STATE | 1 << GRADIENT, WRITTEN>([&](float(&e)[LISTS]) {
        e[GRADIENT] *= unscale;
        float gradient = e[GRADIENT] + l2 * e[EXACT];
        e[MEAN] = settings.beta1.average(e[MEAN], gradient);
        e[SQUARE] = settings.beta2.value * e[SQUARE] + settings.beta2.weight * gradient * gradient;
        float update = e[MEAN] / (sqrtf(e[SQUARE]) * deviation_scale + settings.epsilon);
        e[PARAMETER] = e[EXACT] -= step_size * update + shrink * e[EXACT];
    });
}

#elif defined(SGD)

// The lists are gradients, parameters, momenta and, if there is a fourth, copies of the parameters.
// beta1 is the momentum, with one less the dampening as its weight.
__global__ void __launch_bounds__(BLOCK)
    sgd(const int *skip, const Table table, const Settings settings, float scale, int nesterov,
        int first_run)
{
    if (is_set(skip))
        return;
    const Beta momentum = settings.beta1;
    Chunk(table).apply<0b0111, 0b1110>([&](float(&e)[LISTS]) {
        float update = e[GRADIENT] * scale + settings.gradient_decay() * e[PARAMETER];
        if (momentum.value != 0) {
            // The step takes the momentum as it is stored, like PyTorch's.
            e[MEAN] = float(T2(first_run ? update : momentum.average(e[MEAN], update)));
            update = nesterov ? update + momentum.value * e[MEAN] : e[MEAN];
        }
        e[PARAMETER] -= settings.rate * (update + settings.update_decay() * e[PARAMETER]);
        if constexpr (LISTS == 4)
            e[LISTS - 1] = e[PARAMETER];
    });
}

#elif defined(ADAGRAD)

// The lists are gradients, parameters and sums of squares.
__global__ void __launch_bounds__(BLOCK)
    adagrad(const int *, const Table table, const Settings settings)
{
    constexpr int SUM = 2;
    Chunk(table).apply<0b111, 0b110>([&](float(&e)[LISTS]) {
        float gradient = e[GRADIENT] + settings.gradient_decay() * e[PARAMETER];
        e[SUM] += gradient * gradient;
        float update = gradient / (sqrtf(e[SUM]) + settings.epsilon);
        e[PARAMETER] -= settings.rate * (update + settings.update_decay() * e[PARAMETER]);
    });
}

#elif defined(NOVOGRAD)

// The lists are gradients, parameters and means. `norms` has each gradient's average norm, which
// divides the gradient or, with decoupled decay, the mean.
__global__ void __launch_bounds__(BLOCK)
    novograd(const int *, const Table table, const Settings settings, const float *norms)
{
    Chunk chunk(table);
    float norm = norms[chunk.index] / sqrtf(settings.bias(settings.beta2)) + settings.epsilon;
    float gradient_divisor = settings.decoupled ? 1 : norm;
    float mean_divisor = settings.bias(settings.beta1) * (settings.decoupled ? norm : 1);
    chunk.apply<0b111, 0b110>([&](float(&e)[LISTS]) {
        float gradient = e[GRADIENT] / gradient_divisor + settings.gradient_decay() * e[PARAMETER];
        e[MEAN] = settings.beta1.average(e[MEAN], gradient);
        float update = e[MEAN] / mean_divisor + settings.update_decay() * e[PARAMETER];
        e[PARAMETER] -= settings.rate * update;
    });
}

#elif defined(LAMB_STAGE1)

// The lists are gradients, parameters, both moments and updates; without a fifth, the updates
// replace the gradients. Gradients are clipped by `norm`, that of them all. The pointers after it
// may be null, and otherwise take the place of the value of that name.
__global__ void __launch_bounds__(BLOCK)
    lamb_stage1(const int *skip, const Table table, Settings settings, float max_norm,
                const float *norm, const float *given_max_norm, const int *step,
                const float *inverse_scale, const float *decays)
{
    constexpr int SQUARE = 3, UPDATE = LISTS == 5 ? 4 : GRADIENT;
    if (is_set(skip))
        return;

    Chunk chunk(table);
    settings.step = given_or(step, settings.step);
    if (decays)
        settings.decay = decays[chunk.index];
    max_norm = given_or(given_max_norm, max_norm);
    float scale = given_or(inverse_scale, 1) * (*norm > max_norm ? max_norm / *norm : 1);
    float mean_scale = 1 / settings.bias(settings.beta1);
    float deviation_scale = 1 / sqrtf(settings.bias(settings.beta2));

    chunk.apply<0b1111, 1 << MEAN | 1 << SQUARE | 1 << UPDATE>([&](float(&e)[LISTS]) {
        float gradient = e[GRADIENT] * scale + settings.gradient_decay() * e[PARAMETER];
        e[MEAN] = settings.beta1.average(e[MEAN], gradient);
        e[SQUARE] = settings.beta2.value * e[SQUARE] + settings.beta2.weight * gradient * gradient;
        float deviation = sqrtf(e[SQUARE]) * deviation_scale + settings.epsilon;
        e[UPDATE] = e[MEAN] * mean_scale / deviation + settings.update_decay() * e[PARAMETER];
    });
}

#elif defined(LAMB_STAGE2)

// The lists are updates, parameters and, if there is a third, copies of the parameters. Given the
// norms, each tensor's rate is scaled by their ratio.
__global__ void __launch_bounds__(BLOCK)
    lamb_stage2(const int *skip, const Table table, float rate, const float *given_rate,
                const float *parameter_norms, const float *update_norms)
{
    constexpr int UPDATE = 0;
    if (is_set(skip))
        return;

    Chunk chunk(table);
    rate = given_or(given_rate, rate);
    if (parameter_norms && parameter_norms[chunk.index] != 0 && update_norms[chunk.index] != 0)
        rate *= parameter_norms[chunk.index] / update_norms[chunk.index];
    chunk.apply<0b011, 0b110>([&](float(&e)[LISTS]) {
        e[PARAMETER] -= rate * e[UPDATE];
        e[LISTS - 1] = e[PARAMETER];
    });
}

#endif
