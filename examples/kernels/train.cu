// ptx: none
// A two-layer classifier. Matrices are row-major, with a row for each sample or each output.

// out = in · weightsᵀ + bias, and then ReLU if asked for.
extern "C" __global__ void linear(float *out, const float *in, const float *weights,
                                  const float *bias, int samples, int inputs, int outputs, int relu) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= samples * outputs) return;
    int sample = i / outputs, output = i % outputs;
    float sum = bias[output];
    for (int k = 0; k < inputs; k++)
        sum += in[sample * inputs + k] * weights[output * inputs + k];
    out[i] = relu ? fmaxf(sum, 0.0f) : sum;
}

// Adds the batch's mean cross-entropy to `loss`, and turns the scores into their gradient.
// It runs as blocks of 64 threads, a thread for each sample.
extern "C" __global__ void cross_entropy(float *loss, float *scores, const int *labels,
                                         int samples, int classes) {
    __shared__ float partial[64];
    int sample = blockIdx.x * blockDim.x + threadIdx.x;
    float mine = 0.0f;
    if (sample < samples) {
        float *row = scores + sample * classes;
        float top = row[0], sum = 0.0f;
        for (int c = 1; c < classes; c++) top = fmaxf(top, row[c]);
        for (int c = 0; c < classes; c++) sum += expf(row[c] - top);
        mine = logf(sum) + top - row[labels[sample]];
        for (int c = 0; c < classes; c++)
            row[c] = (expf(row[c] - top) / sum - (c == labels[sample])) / samples;
    }
    partial[threadIdx.x] = mine;
    for (int half = 32; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(loss, partial[0] / samples);
}

// Takes a layer's gradient back through its weights and the ReLU before it.
extern "C" __global__ void backward(float *in_grad, const float *in, const float *out_grad,
                                    const float *weights, int samples, int inputs, int outputs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= samples * inputs) return;
    int sample = i / inputs, input = i % inputs;
    float sum = 0.0f;
    for (int k = 0; k < outputs; k++)
        sum += out_grad[sample * outputs + k] * weights[k * inputs + input];
    in_grad[i] = in[i] > 0.0f ? sum : 0.0f;
}

// One step of RMSProp for each of a layer's weights, and for its bias as one more column.
extern "C" __global__ void update(float *weights, float *bias, float *squares, const float *in,
                                  const float *out_grad, int samples, int inputs, int outputs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= outputs * (inputs + 1)) return;
    int output = i / (inputs + 1), input = i % (inputs + 1);
    float grad = 0.0f;
    for (int s = 0; s < samples; s++)
        grad += out_grad[s * outputs + output] * (input < inputs ? in[s * inputs + input] : 1.0f);
    squares[i] = 0.9f * squares[i] + 0.1f * grad * grad;
    float step = 0.02f * grad / (sqrtf(squares[i]) + 1e-8f);
    if (input < inputs) weights[output * inputs + input] -= step;
    else bias[output] -= step;
}
