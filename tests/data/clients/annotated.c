// cudart.c's saxpy inside NVTX's ranges, which must change nothing about its result.

#include <nvtx3/nvToolsExt.h>

#define main saxpy
#include "cudart.c"
#undef main

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("client");
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message = {"saxpy"}};
    nvtxRangeId_t job = nvtxRangeStartA("job");
    nvtxDomainRangePushEx(domain, &event);
    int status = saxpy();
    nvtxDomainRangePop(domain);
    nvtxRangeEnd(job);
    return status;
}
