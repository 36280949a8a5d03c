// Stands in for libtorch_cuda.so, so that the code for a GPU runs on a machine without one.
//
// Its one device computes with the CPU's kernels, and keeps the rules of a real one. A kernel refuses a tensor that is on
// the host, memory runs out at SIMULATED_GPU_BYTES, and each wait for the device is counted and printed at the end.
// It shows nothing of CUDA's own kernels, of cuDNN, or of speed.

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/FakeGuardImpl.h>
#include <torch/library.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

namespace {

using at::Tensor;

const at::Device DEVICE(at::kCUDA, 0);
const size_t DEFAULT_BYTES = size_t{8} << 30;
const c10::DispatchKeySet KEYS(c10::DispatchKey::CUDA);
// The size of these operators' results depends on their inputs' values, so a real device waits for them.
const std::set<std::string> WAITING = {"aten::_local_scalar_dense", "aten::nonzero", "aten::masked_select",
                                       "aten::_unique2", "aten::equal", "aten::bincount"};

std::atomic<long> waits{0};
std::atomic<size_t> bytes_in_use{0};
// The copies that carry a kernel's arguments to the CPU are a part of the simulation, and are not counted.
thread_local bool is_in_kernel = false;

struct Tally {
  ~Tally() { std::fprintf(stderr, "the simulated GPU was waited for %ld times\n", waits.load()); }
} tally;

struct Block {
  void* data;
  size_t size;
};

struct DeviceMemory : at::Allocator {
  at::DataPtr allocate(size_t size) override {
    static const char* limit = std::getenv("SIMULATED_GPU_BYTES");
    TORCH_CHECK_WITH(OutOfMemoryError, bytes_in_use + size <= (limit ? std::stoull(limit) : DEFAULT_BYTES),
                     "CUDA out of memory. Tried to allocate ", size, " bytes.");
    bytes_in_use += size;
    auto block = new Block{std::malloc(size), size};
    // Memory that has not been written reads as NaN. A large block is left alone, so that it costs nothing.
    std::memset(block->data, 0xff, std::min<size_t>(size, 1 << 20));
    return {block->data, block, release, DEVICE};
  }

  static void release(void* context) {
    auto block = static_cast<Block*>(context);
    bytes_in_use -= block->size;
    std::free(block->data);
    delete block;
  }

  void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
} device_memory;

struct PinnedMemory : at::Allocator {
  at::DataPtr allocate(size_t size) override {
    void* data = std::malloc(size);
    return {data, data, release, at::Device(at::kCPU)};
  }

  static void release(void* data) { std::free(data); }

  void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
} pinned_memory;

Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> kind, std::optional<at::Layout>,
             std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(size, &device_memory, KEYS, c10::dtype_or_default(kind), format);
}

Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> kind,
                     std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(size, stride, &device_memory, KEYS, c10::dtype_or_default(kind));
}

// Returns a tensor on the host that shares this one's memory.
Tensor on_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(at::kCPU));
}

Tensor& copy(Tensor& to, const Tensor& from, bool non_blocking) {
  bool is_queued =
      from.is_cuda() ? to.is_cuda() : non_blocking && from.storage().data_ptr().get_deleter() == PinnedMemory::release;
  waits += !is_queued && !is_in_kernel;
  if (to.numel() > 0) on_host(to).copy_(on_host(from));
  return to;
}

Tensor copy_and_resize(const Tensor& from, const Tensor& to) {
  if (to.sizes() != from.sizes()) to.unsafeGetTensorImpl()->shallow_copy_from(from.to(DEVICE).getIntrusivePtr());
  return to.copy_(from);
}

void check_is_on_device(const c10::OperatorHandle& op, const c10::IValue& argument) {
  if (argument.isList()) {
    for (const auto& item : argument.toListRef()) check_is_on_device(op, item);
  } else if (argument.isTensor() && argument.toTensor().defined()) {
    TORCH_CHECK(argument.toTensor().is_cuda() || argument.toTensor().dim() == 0,
                "Expected all tensors to be on the same device, in ", op.schema().name());
  }
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  for (const auto& argument : torch::jit::last(stack, op.schema().arguments().size())) check_is_on_device(op, argument);
  waits += WAITING.count(op.schema().name());
  struct InKernel {
    bool was = std::exchange(is_in_kernel, true);
    ~InKernel() { is_in_kernel = was; }
  } in_kernel;
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

// This works in place, as carrying a whole pool of frames to the CPU and back would take most of a test's time.
Tensor& put_rows(Tensor& to, int64_t axis, const Tensor& indices, const Tensor& from) {
  TORCH_CHECK(to.is_cuda() && indices.is_cuda() && from.is_cuda(), "Expected all tensors to be on the same device");
  on_host(to).index_copy_(axis, on_host(indices), on_host(from));
  return to;
}

// The two fused cells have no kernels for the CPU.
using Bias = const std::optional<Tensor>&;

std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& input, const Tensor& hidden, const Tensor& cells,
                                             Bias input_bias, Bias hidden_bias) {
  auto gates = (input + hidden + *input_bias + *hidden_bias).chunk(4, 1);
  auto next = gates[1].sigmoid() * cells + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, Tensor()};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& input, const Tensor& hidden, const Tensor& state, Bias input_bias,
                                    Bias hidden_bias) {
  auto given = (input + *input_bias).chunk(3, 1), own = (hidden + *hidden_bias).chunk(3, 1);
  auto candidate = (given[2] + (given[0] + own[0]).sigmoid() * own[2]).tanh();
  return {candidate + (given[1] + own[1]).sigmoid() * (state - candidate), Tensor()};
}

}  // namespace

namespace at {

struct CUDAHooks : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool hasCUDA() const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return 1; }
  int getNumGPUs() const override { return 1; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
};

REGISTER_CUDA_HOOKS(CUDAHooks);
C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::FakeGuardImpl<DeviceType::CUDA>);

}  // namespace at

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("copy_", copy);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("index_copy_", put_rows);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("unfold", at::native::unfold);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("set_.source_Storage", at::native::set_);
  library.impl("set_.source_Storage_storage_offset", at::native::set_storage_cpu_);
  for (auto name : {"convolution", "convolution_backward"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library) {
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_gru_cell", gru_cell);
}

TORCH_LIBRARY_IMPL(_, CUDA, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>()); }
