//! Makes and counts every copy between the host's memory and the device's.
//!
//! An upload is queued like a kernel, and never waits. A download waits for all the work that is queued before it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tch::kind::Element;
use tch::{Device, Tensor};

use super::{Computed, use_one_thread};

static ACTING_WAITS: AtomicU64 = AtomicU64::new(0);
static OTHER_WAITS: AtomicU64 = AtomicU64::new(0);
static GPU_WAITS: AtomicU64 = AtomicU64::new(0);
static FRAMES: AtomicU64 = AtomicU64::new(0);

/// The copies that this process has made. On the CPU nothing really waits, but the counts are the same.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    /// The waits for a network's outputs, from which the host chooses actions.
    pub acting_waits: u64,
    pub other_waits: u64,
    pub uploaded_frames: u64,
}

impl Counts {
    pub(crate) fn now() -> Self {
        Self {
            acting_waits: ACTING_WAITS.load(Relaxed),
            other_waits: OTHER_WAITS.load(Relaxed),
            uploaded_frames: FRAMES.load(Relaxed),
        }
    }

    pub(crate) fn since(earlier: Self) -> Self {
        let now = Self::now();
        Self {
            acting_waits: now.acting_waits - earlier.acting_waits,
            other_waits: now.other_waits - earlier.other_waits,
            uploaded_frames: now.uploaded_frames - earlier.uploaded_frames,
        }
    }
}

/// Returns how many of this process's waits, of either kind, were for a GPU.
pub(crate) fn gpu_waits() -> u64 {
    GPU_WAITS.load(Relaxed)
}

/// Makes a tensor of this shape on the device.
pub(crate) fn upload<T: Element>(values: &[T], shape: &[usize], device: Device) -> Computed {
    use_one_thread();
    assert_eq!(values.len(), shape.iter().product::<usize>(), "the values must fill the shape");
    let shape: Vec<i64> = shape.iter().map(|&length| length as i64).collect();
    if values.is_empty() {
        return Tensor::f_empty(shape, (T::KIND, device));
    }
    // SAFETY: `values` holds as many elements of this kind as the shape. The tensor that borrows them is only read,
    // by a copy on the host that has ended when this function returns, and it is dropped here.
    let borrowed = unsafe { Tensor::f_from_blob(values.as_ptr().cast(), &shape, &[], T::KIND, Device::Cpu)? };
    // A copy to a GPU can be queued only from pinned memory, which libtorch keeps until the copy has ended.
    let source = if device.is_cuda() { borrowed.f_internal_pin_memory(device)? } else { borrowed };
    source.f_to_device_(device, T::KIND, device.is_cuda(), true)
}

/// Uploads places, to select rows or columns by.
pub(crate) fn upload_indices(indices: impl IntoIterator<Item = usize>, device: Device) -> Computed {
    let indices: Vec<i64> = indices.into_iter().map(|index| index as i64).collect();
    upload(&indices, &[indices.len()], device)
}

/// Uploads a permutation, and the one that undoes it.
pub(crate) fn upload_permutation(order: &[usize], device: Device) -> Computed<[Tensor; 2]> {
    let mut places = vec![0; order.len()];
    (0..).zip(order).for_each(|(place, &index)| places[index] = place);
    let both = upload_indices(order.iter().copied().chain(places), device)?.f_view([2, -1])?;
    Ok([both.f_get(0)?, both.f_get(1)?])
}

/// Uploads the bytes of `count` frames, with a row for each.
pub(super) fn upload_frames(bytes: &[u8], count: usize, device: Device) -> Computed {
    FRAMES.fetch_add(count as u64, Relaxed);
    upload(bytes, &[count, bytes.len() / count], device)
}

/// Waits for the device, and returns a tensor's values.
pub(crate) fn download(tensor: &Tensor) -> Computed<Vec<f32>> {
    let mut values = vec![0.0; tensor.numel()];
    wait_for(tensor, &mut values, &OTHER_WAITS).map(|()| values)
}

/// Waits for the device, and writes a network's outputs.
pub(super) fn download_outputs(tensor: &Tensor, outputs: &mut [f32]) -> Computed<()> {
    wait_for(tensor, outputs, &ACTING_WAITS)
}

fn wait_for(tensor: &Tensor, values: &mut [f32], count: &AtomicU64) -> Computed<()> {
    count.fetch_add(1, Relaxed);
    GPU_WAITS.fetch_add(tensor.device().is_cuda().into(), Relaxed);
    tensor.f_copy_data(values, tensor.numel())
}
