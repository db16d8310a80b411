// One thread updates the loss scale, so that the host need not wait to learn of an overflow.
__global__ void update_scale(float *scale, int *good_steps, int *overflows_left,
                             const float *found_overflow, double growth, double backoff,
                             long long growth_interval, int hysteresis)
{
    if (*found_overflow > 0) {
        *good_steps = 0;
        if (--*overflows_left <= 0)
            *scale *= backoff;
        return;
    }
    *overflows_left = hysteresis;
    if (++*good_steps == growth_interval) {
        *good_steps = 0;
        float grown = *scale * growth;
        if (isfinite(grown))
            *scale = grown;
    }
}
