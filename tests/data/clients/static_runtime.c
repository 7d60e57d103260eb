// What is left to see of a stripped library that nvcc has linked with its static runtime.

__attribute__((section(".nvFatBinSegment"), used)) static int wrapper[6];
