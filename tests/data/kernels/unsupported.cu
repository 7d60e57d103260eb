// Features that the CPU backend does not have, beside a kernel that needs none of them.
// ptx: -arch=compute_90a

#define KERNEL extern "C" __global__ void

KERNEL warp_group(float *out) { asm volatile("wgmma.fence.sync.aligned;"); }
KERNEL warp_group_again(float *out) { asm volatile("wgmma.commit_group.sync.aligned;"); }
KERNEL meeting(float *out) { asm volatile("barrier.cluster.arrive;"); }
KERNEL meeting_again(unsigned *out) { asm("mapa.shared::cluster.u32 %0, %0, 0;" : "+r"(*out)); }
KERNEL large_copy(float *out) { asm volatile("cp.async.bulk.commit_group;"); }

KERNEL ordinary(float *out) { out[threadIdx.x] = threadIdx.x; }
