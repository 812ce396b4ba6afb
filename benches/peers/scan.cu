// Every prefix product of a stack of small matrices, by CUB's device-wide scan.

#include <cub/device/device_scan.cuh>
#include <cub/version.cuh>

namespace {

// Aligned, so that a matrix moves in 128-bit loads and stores.
template <int D>
struct alignas(16) Matrix {
    float entries[D][D];
};

struct Multiply {
    template <int D>
    __device__ Matrix<D> operator()(const Matrix<D>& earlier, const Matrix<D>& later) const {
        Matrix<D> product;
#pragma unroll
        for (int row = 0; row < D; ++row) {
#pragma unroll
            for (int column = 0; column < D; ++column) {
                float sum = earlier.entries[row][0] * later.entries[0][column];
#pragma unroll
                for (int k = 1; k < D; ++k) {
                    sum += earlier.entries[row][k] * later.entries[k][column];
                }
                product.entries[row][column] = sum;
            }
        }
        return product;
    }
};

template <int D>
const char* scan(void* scratch, size_t& scratch_bytes, const void* stack, void* out, int len) {
    const cudaError_t status = cub::DeviceScan::InclusiveScan(
        scratch, scratch_bytes, static_cast<const Matrix<D>*>(stack), static_cast<Matrix<D>*>(out),
        Multiply{}, len);
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace

// Starts the scan of a dense `[len, size, size]` stack on the default stream, which is PyTorch's
// too. With a null `scratch` it only sets `scratch_bytes`. Returns null, or what went wrong.
extern "C" const char* prefixes(void* scratch, size_t* scratch_bytes, const void* stack, void* out,
                                int len, int size) {
    switch (size) {
        case 2: return scan<2>(scratch, *scratch_bytes, stack, out, len);
        case 4: return scan<4>(scratch, *scratch_bytes, stack, out, len);
        default: return "only sizes 2 and 4 are compiled";
    }
}

extern "C" int cub_version() { return CUB_VERSION; }
