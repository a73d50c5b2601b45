// A short program with a leak, so that its exit report has stacks to name.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

int main()
{
    const auto *ones = new thrust::device_vector<int>(100000, 1);
    return thrust::reduce(ones->begin(), ones->end()) == 100000 ? 0 : 1;
}
