// The math library, which expands to long runs of bit tricks, tables and slow paths.
// ptx: --device-int128
// ptx(fast): --use_fast_math -DONLY_SINGLE

#define KERNEL extern "C" __global__ void

KERNEL single_precision(float *out, const float *in) {
    float x = in[threadIdx.x], y = fabsf(x);
    float results[] = {sinf(x), expf(x), logf(y), powf(y, 1.7f), tanhf(x), atan2f(x, 2),
                       cbrtf(x), sqrtf(y), 3 / x, fmodf(x, 0.75f), roundf(x), hypotf(x, 3)};
    for (int i = 0; i < 12; i++) out[12 * threadIdx.x + i] = results[i];
}

#ifndef ONLY_SINGLE
KERNEL double_precision(double *out, const double *in) {
    double x = in[threadIdx.x], y = fabs(x);
    double results[] = {sin(x), exp(x), log(y), pow(y, 1.7), tanh(x), atan2(x, 2.0),
                        cbrt(x), sqrt(y), 3 / x, fmod(x, 0.75), round(x), hypot(x, 3.0)};
    for (int i = 0; i < 12; i++) out[12 * threadIdx.x + i] = results[i];
}

KERNEL wide_division(unsigned __int128 *pairs) {
    unsigned __int128 *pair = pairs + 2 * threadIdx.x;
    pair[0] /= pair[1];
}
#endif
