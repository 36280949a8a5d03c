//! Chooses between the CPU and a GPU.

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::Observer;
use tch::{Cuda, Device, Kind, Tensor};

use super::transfer::{download, upload};
use super::{OutOfMemory, brief};
use crate::nn::DeviceChoice;

const NEEDS: &str = "PyPI's libtorch needs a CUDA 13 driver, and a GPU of compute capability 7.5 or later";

/// Returns the device that was asked for. `auto` takes a GPU if there is one that works.
pub(crate) fn resolve(choice: DeviceChoice, observer: &dyn Observer) -> Result<Device> {
    let (device, note) = choose(choice, || Cuda::device_count() as usize, probe)?;
    if let Some(note) = note {
        observer.note(note);
    }
    Ok(device)
}

/// Returns the device, and the reason if `auto` had to pass over a GPU.
fn choose(
    choice: DeviceChoice,
    count_gpus: impl FnOnce() -> usize,
    probe: impl Fn(Device) -> Result<()>,
) -> Result<(Device, Option<String>)> {
    match choice {
        DeviceChoice::Auto => {
            let mut note = None;
            for index in 0..count_gpus() {
                let Err(error) = probe(Device::Cuda(index)) else { return Ok((Device::Cuda(index), None)) };
                note.get_or_insert(format!(
                    "training on the CPU, as libtorch cannot compute on cuda:{index} ({error:#}). {NEEDS}"
                ));
            }
            Ok((Device::Cpu, note))
        }
        DeviceChoice::Cpu => Ok((Device::Cpu, None)),
        DeviceChoice::Cuda(index) => {
            let found = count_gpus();
            ensure!(
                index < found,
                "there is no CUDA device {index}, as libtorch finds {found}: check `nvidia-smi`, or use --device cpu. {NEEDS}"
            );
            probe(Device::Cuda(index)).with_context(|| {
                format!("libtorch cannot compute on cuda:{index}, so use --device cpu ({NEEDS})")
            })?;
            Ok((Device::Cuda(index), None))
        }
    }
}

/// Fails if the device cannot run a kernel. libtorch lists a GPU even if it has no kernels for it.
fn probe(device: Device) -> Result<()> {
    let compute = || {
        // The first kernel runs before anything is pinned, as pinning would otherwise take memory on the first GPU.
        let ones = Tensor::f_ones([2, 2], (Kind::Float, device))?.f_relu()?;
        download(&ones.f_mm(&upload(&[1f32; 4], &[2, 2], device)?)?)
    };
    match compute().map_err(brief) {
        Err(error) if error.is::<OutOfMemory>() => bail!("its memory is full"),
        result => result.map(drop),
    }
}

/// Gives the GPU's memory that no tensor uses back to the driver, from which cuBLAS and cuDNN take some of theirs.
///
/// tch has no call for this, but libtorch empties its cache before it refuses a tensor that is too large.
pub(crate) fn release_cached_memory(device: Device) {
    _ = Tensor::f_empty([1 << 50], (Kind::Uint8, device));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Chooses on a simulated machine whose first GPU is too old, and whose others work.
    fn chosen(choice: DeviceChoice, gpus: usize) -> Result<(Device, Option<String>)> {
        choose(
            choice,
            || gpus,
            |device| {
                ensure!(device != Device::Cuda(0), "no kernel image is available");
                probe(Device::Cpu)
            },
        )
    }

    #[test]
    fn auto_passes_over_a_gpu_without_kernels_and_says_why() {
        let (device, note) = chosen(DeviceChoice::Auto, 1).unwrap();
        assert_eq!(device, Device::Cpu);
        assert!(note.is_some_and(|note| note.contains("cuda:0 (no kernel image") && note.contains("7.5")));
        assert_eq!(chosen(DeviceChoice::Auto, 2).unwrap(), (Device::Cuda(1), None));
        assert_eq!(chosen(DeviceChoice::Auto, 0).unwrap(), (Device::Cpu, None));
    }

    #[test]
    fn a_named_gpu_without_kernels_is_refused() {
        let error = format!("{:#}", chosen(DeviceChoice::Cuda(0), 1).unwrap_err());
        assert!(error.contains("--device cpu") && error.contains("no kernel image"), "{error}");
    }
}
