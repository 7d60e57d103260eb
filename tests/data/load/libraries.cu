// A correct program that uses the CUDA runtime and cuBLAS under load. Its argument names the case to run.
// ptx: none
#include <cublas_v2.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "../runtime/expect.h"

const int N = 32;
const float ONE = 1;

__global__ void add(float *sum, const float *indices) { sum[threadIdx.x] += indices[threadIdx.x]; }

// Each step adds 0, 1, 2… to a sum twice, with a kernel and with cuBLAS, on a stream of its own.
struct Sum {
    cudaStream_t stream;
    cublasHandle_t handle;
    float *indices, *sum;
    int steps = 0;

    Sum() {
        float values[N];
        for (int i = 0; i < N; i++) values[i] = i;
        OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        EXPECT(!cublasCreate(&handle) && !cublasSetStream(handle, stream));
        OK(cudaMalloc(&indices, sizeof values));
        OK(cudaMallocAsync(&sum, sizeof values, stream));
        OK(cudaMemcpyAsync(indices, values, sizeof values, cudaMemcpyHostToDevice, stream));
        OK(cudaMemsetAsync(sum, 0, sizeof values, stream));
        OK(cudaStreamSynchronize(stream));
    }

    cudaError_t launch() {
        add<<<1, N, 0, stream>>>(sum, indices);
        return cudaGetLastError();
    }

    cublasStatus_t axpy() { return cublasSaxpy(handle, N, &ONE, indices, 1, sum, 1); }

    void step() {
        OK(launch());
        EXPECT(!axpy());
        steps++;
    }

    // It takes a last step, and checks the result.
    ~Sum() {
        float found[N];
        step();
        OK(cudaMemcpyAsync(found, sum, sizeof found, cudaMemcpyDeviceToHost, stream));
        OK(cudaFreeAsync(sum, stream));
        OK(cudaStreamSynchronize(stream));
        for (int i = 0; i < N; i++) EXPECT(found[i] == 2 * steps * i);
        OK(cudaFree(indices));
        EXPECT(!cublasDestroy(handle));
        OK(cudaStreamDestroy(stream));
    }
};

void compute(int steps) {
    Sum sum;
    while (--steps) sum.step();
}

// The threads race for the first use of the runtime, of the kernel and of cuBLAS.
void threads() {
    std::atomic<int> waiting{16};
    std::vector<std::thread> all;
    for (int i = 0; i < 16; i++)
        all.emplace_back([&] {
            for (waiting--; waiting;) std::this_thread::yield();
            for (int round = 0; round < 3; round++) {
                compute(2);
                FAILS(cudaErrorInvalidDevice, cudaSetDevice(99));
            }
        });
    for (auto &thread : all) thread.join();
}

// Six sums end at awkward moments, each with its one step.
void destructors() {
    try {
        Sum unwound;
        throw 0;
    } catch (int) {
    }
    std::thread([] { thread_local Sum of_a_dying_thread; }).join();
    pthread_key_t key;
    pthread_key_create(&key, [](void *sum) { delete (Sum *)sum; });
    std::thread([key, sum = new Sum] { pthread_setspecific(key, sum); }).join();
    thread_local Sum of_the_main_thread;
    static Sum of_the_process;
    atexit([] { compute(1); });
}

// A host function is refused, even its first use of the kernel, and that does no harm to later ones.
void host_functions() {
    Sum sum;
    auto refused = [](void *data) {
        Sum &sum = *(Sum *)data;
        void *memory;
        GIVES(cudaErrorNotPermitted, sum.launch());
        FAILS(cudaErrorNotPermitted, cudaMalloc(&memory, 4));
        FAILS(cudaErrorNotPermitted, cudaDeviceSynchronize());
        EXPECT(sum.axpy() != CUBLAS_STATUS_SUCCESS);
    };
    OK(cudaLaunchHostFunc(sum.stream, refused, &sum));
    OK(cudaStreamSynchronize(sum.stream));
    OK(cudaLaunchHostFunc(sum.stream, refused, &sum));
    sum.step();
}

void forks() {
    Sum sum;
    if (!fork()) {
        GIVES(cudaErrorInitializationError, sum.launch());
        EXPECT(sum.axpy() != CUBLAS_STATUS_SUCCESS);
        exit(7);
    }
    int status;
    EXPECT(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

__global__ void spin(volatile int *word) {
    for (;;) *word = 1;
}

// Leaves work queued behind a host function, a kernel running, and threads that submit more.
void put_work_in_flight() {
    static std::atomic<int> submitted;
    Sum *held = new Sum, *spinning = new Sum;
    OK(cudaLaunchHostFunc(held->stream, [](void *) { for (;;) pause(); }, nullptr));
    held->step();
    for (int i = 0; i < 4; i++)
        std::thread([sum = new Sum] {
            for (;; submitted++) sum->launch(), sum->axpy(), usleep(1000);
        }).detach();
    int *word;
    OK(cudaMallocHost(&word, sizeof *word));
    *word = 0;
    std::thread([=] { spin<<<1, 1, 0, spinning->stream>>>(word); }).detach();
    while (submitted < 20 || !*(volatile int *)word) usleep(1000);
}

void exit_from_main() {
    put_work_in_flight();
    exit(7);
}

void exit_from_a_host_function() {
    Sum *sum = new Sum;
    put_work_in_flight();
    OK(cudaLaunchHostFunc(sum->stream, [](void *) { exit(7); }, nullptr));
    for (;;) pause();
}

// A leak costs at least a word for each thread.
void threads_come_and_go() {
    const int THREADS = 300;
    Sum sum;
    auto heap_after = [&](int count) {
        while (count--) std::thread([&] { sum.step(); }).join();
        return (long)(mallinfo2().uordblks + mallinfo2().hblkhd);
    };
    long before = heap_after(20), kept = (heap_after(THREADS) - before) / THREADS;
    if (kept >= 8) printf("%ld bytes for each thread\n", kept);
}

int main(int, char **argv) {
    std::map<std::string, void (*)()> cases = {
        {"sum", [] { compute(30); }},
        {"threads", threads},
        {"destructors", destructors},
        {"host_functions", host_functions},
        {"forks", forks},
        {"exit_from_main", exit_from_main},
        {"exit_from_a_host_function", exit_from_a_host_function},
        {"threads_come_and_go", threads_come_and_go},
    };
    cases.at(argv[1])();
    puts("ok");
}
